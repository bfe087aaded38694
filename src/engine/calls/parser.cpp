// Gives Rust llama.cpp's parsers of tool calls, which are offered only in C++, set up as llama-server sets them up.
// No exception may cross into Rust. Results go back as named texts, and a failure as one named "error".

#include <exception>
#include <memory>
#include <string>

#include "chat.h"

using say_text = void (*)(void *listener, const char *name, const char *text, size_t length);

struct teller {
    void *listener;
    say_text say;

    void operator()(const char *name, const std::string &text) const {
        say(listener, name, text.data(), text.size());
    }
};

static void describe(const common_chat_params &chat, const teller &tell) {
    tell("generation_prompt", chat.generation_prompt);
    tell("thinking_start", chat.thinking_start_tag);
    for (const auto &tag : chat.thinking_end_tags) {
        tell("thinking_end", tag);
    }
    for (const auto &token : chat.preserved_tokens) {
        tell("preserved", token);
    }

    tell(chat.grammar_lazy ? "lazy_grammar" : "grammar", chat.grammar);
    for (const auto &trigger : chat.grammar_triggers) {
        if (trigger.type == COMMON_GRAMMAR_TRIGGER_TYPE_WORD) {
            tell("trigger", regex_escape(trigger.value));
        } else if (trigger.type == COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN) {
            tell("trigger", trigger.value);
        } else if (trigger.type == COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN_FULL) {
            tell("trigger", "^(?:" + trigger.value + ")$");
        }
    }
}

// `tools` is a JSON list in OpenAI's form, and `variables` a JSON object.
extern "C" common_chat_parser_params *dyno_call_parser_new(const llama_model *model, const char *source,
                                                           const char *tools, const char *variables, bool may_think,
                                                           void *listener, say_text say) {
    const teller tell{listener, say};
    try {
        const auto templates = common_chat_templates_init(model, source);

        common_chat_templates_inputs inputs;
        inputs.messages.resize(1);
        inputs.messages[0].role = "user";
        inputs.messages[0].content = "Hello";
        inputs.tools = common_chat_tools_parse_oaicompat(common_json::parse(tools));
        inputs.parallel_tool_calls = true;
        inputs.reasoning_format = COMMON_REASONING_FORMAT_DEEPSEEK;
        inputs.enable_thinking = may_think;

        const auto given = common_json::parse(variables);
        for (const auto &variable : given.items()) {
            inputs.chat_template_kwargs[variable.key()] = variable.value().dump();
        }

        const auto chat = common_chat_templates_apply(templates.get(), inputs);
        auto parser = std::make_unique<common_chat_parser_params>(chat);
        parser->reasoning_format = inputs.reasoning_format;
        if (!chat.parser.empty()) {
            parser->parser.load(chat.parser);
        }

        describe(chat, tell);

        // A call that begins with no mark, as Llama's does, has a grammar only where one is required.
        inputs.tool_choice = COMMON_CHAT_TOOL_CHOICE_REQUIRED;
        if (!chat.grammar.empty() || !common_chat_templates_apply(templates.get(), inputs).grammar.empty()) {
            tell("can_call", "yes");
        }
        return parser.release();
    } catch (const std::exception &error) {
        tell("error", error.what());
        return nullptr;
    }
}

extern "C" void dyno_call_parser_read(const common_chat_parser_params *parser, const char *text, size_t length,
                                      void *listener, say_text say) {
    const teller tell{listener, say};
    try {
        const auto message = common_chat_parse(std::string(text, length), false, *parser);
        tell("content", message.content);
        tell("reasoning", message.reasoning_content);
        for (const auto &call : message.tool_calls) {
            tell("name", call.name);
            tell("arguments", call.arguments);
        }
    } catch (const std::exception &error) {
        tell("error", error.what());
    }
}

extern "C" void dyno_call_parser_free(common_chat_parser_params *parser) {
    delete parser;
}

// A lazy grammar throws if the token that wakes it goes on in a way that it does not allow.
extern "C" bool dyno_sampler_accept(llama_sampler *sampler, llama_token token) {
    try {
        llama_sampler_accept(sampler, token);
        return true;
    } catch (const std::exception &) {
        return false;
    }
}
