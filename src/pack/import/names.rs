//! The names that tables give their columns, as `column_key` spells them. Earlier names are preferred.

pub const PROMPT: &[&str] = &["prompt", "question", "input", "problem"];
/// The prompt, where no column has one of the names above.
pub const OTHER_PROMPT: &[&str] = &[
    "query",
    "question_text",
    "question_stem",
    "user",
    "user_input",
    "task",
];
/// A text to be judged, and not a question. It is the prompt where there is no other.
pub const TEXT: &[&str] = &[
    "text",
    "body",
    "message",
    "ticket",
    "ticket_text",
    "email",
    "review",
    "sentence",
    "content",
    "description",
    "utterance",
    "tweet",
    "ctx",
];
pub const INSTRUCTION: &[&str] = &["instruction", "instructions"];
/// These go before a question.
pub const CONTEXT: &[&str] = &[
    "context",
    "contexts",
    "passage",
    "paragraph",
    "article",
    "document",
    "story",
    "background",
    "scenario",
    "table",
    "schema",
    "body",
    "text",
];
/// These go before a text, under their names.
pub const TITLE: &[&str] = &["subject", "title", "headline"];
pub const CHAT: &[&str] = &[
    "messages",
    "conversations",
    "conversation",
    "chat",
    "dialogue",
    "dialog",
    "turns",
];
pub const HISTORY: &[&str] = &["history"];
pub const SYSTEM: &[&str] = &["system", "system_prompt", "system_message"];
pub const OPTION_LIST: &[&str] = &[
    "options",
    "choices",
    "endings",
    "answer_choices",
    "candidates",
];

pub const EXPECTED: &[&str] = &[
    "expected",
    "answer",
    "target",
    "expected_answer",
    "expected_output",
    "output",
    "label",
];
/// Beside one of these, an `answer` is what some model gave, and a `label` is a number.
pub const SURELY_EXPECTED: &[&str] = &[
    "ground_truth",
    "correct_answer",
    "gold_answer",
    "reference_answer",
    "label_text",
    "label_name",
];
/// In these a list is one answer, with all of its items.
pub const SETS: &[&str] = &["labels", "tags", "categories"];
/// These say whether a row's answer is right.
pub const VERDICT: &[&str] = &["correct", "is_correct"];
/// The answer, where no column has one of the names above.
pub const OTHER_EXPECTED: &[&str] = &[
    "ideal",
    "answers",
    "targets",
    "accepted_answers",
    "correct_option",
    "answerkey",
    "answer_key",
    "final_answer",
    "gold_label",
    "answer_index",
    "answer_idx",
    "correct",
    "reference",
    "solution",
    "completion",
    "response",
    "labels",
];
/// These hold one of a few classes. Beside a text, such a column is the answer if there is no other.
pub const CLASS: &[&str] = &[
    "label_text",
    "label_name",
    "labels",
    "label",
    "gold_label",
    "category",
    "class",
    "intent",
    "sentiment",
    "queue",
    "department",
];
/// In these a list is always of accepted answers.
pub const ALTERNATIVES: &[&str] = &["ideal", "answers", "targets", "accepted_answers"];

pub const ID: &[&str] = &["id", "case_id", "task_id"];
/// The id, if every row has its own.
pub const OTHER_ID: &[&str] = &[
    "question_id",
    "unique_id",
    "ticket_id",
    "sample_id",
    "example_id",
    "problem_id",
    "item_id",
    "qid",
    "uid",
];
pub const TIER: &[&str] = &[
    "category",
    "subject",
    "topic",
    "difficulty",
    "level",
    "domain",
    "type",
];

/// A column with one of these words in its name was written after the question, so it may hold the answer.
pub const AFTERWARDS: &[&str] = &[
    "explanation",
    "solution",
    "rationale",
    "reasoning",
    "cot",
    "equation",
    "note",
    "notes",
    "comment",
    "comments",
    "reply",
    "replies",
    "response",
    "responses",
    "output",
    "generated",
    "pred",
    "prediction",
    "answer",
    "answers",
    "correct",
    "expected",
    "label",
    "metadata",
    "resolution",
    "id",
    "url",
];
