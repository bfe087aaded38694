//! llama-server's own routes, by which a prompt can be built from its tokens and sent as them.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::body;
use super::client::{Client, Fault};
use super::refusal::Refusal;
use crate::chat::thinking::WholeReply;
use crate::chat::{self, Template};
use crate::generate::prompter::close_thinking;
use crate::generate::{Level, Request, Thinking};
use crate::options::PINNED_DATE;
use crate::record::{Answer, Completion, Endpoint, Finish, JsonObject, Marks, ModelEntry, Token};

pub struct ServerTokens {
    client: Client,
    model: String,
    fields: JsonObject,
    marks: Option<Marks>,
    /// The longest sequence that one of its slots takes.
    pub context: Option<u32>,
    /// The bytes of each token that it has given.
    pieces: HashMap<Token, Vec<u8>>,
}

/// A piece that is no whole character comes as a list of bytes.
fn token_with_piece(listed: &Value) -> Option<(Token, Vec<u8>)> {
    let piece = match &listed["piece"] {
        Value::String(text) => text.clone().into_bytes(),
        bytes => serde_json::from_value(bytes.clone()).ok()?,
    };
    Some((Token::try_from(listed["id"].as_i64()?).ok()?, piece))
}

impl ServerTokens {
    fn at(
        url: String,
        endpoint: &Endpoint,
        entry: &ModelEntry,
        offline: bool,
    ) -> Option<ServerTokens> {
        let client = |retries| {
            Client::new(
                &Endpoint {
                    url: url.clone(),
                    retries,
                    ..endpoint.clone()
                },
                offline,
            )
            .ok()
        };
        let mut server = ServerTokens {
            client: client(0)?,
            model: endpoint.model.clone(),
            fields: endpoint.fields.clone(),
            marks: entry.marks.clone(),
            context: None,
            pieces: HashMap::new(),
        };
        server
            .tokenize("Hello", Text::Plain)
            .ok()
            .filter(|tokens| !tokens.is_empty())?;
        server.render("Hello", &Level::default()).ok()?;

        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("model", &server.model)
            .finish();
        let ask = |path: &str| server.client.ask(path, None, |reply, _| Ok(reply)).ok();
        let properties = ask("props")
            .filter(|own| own["role"] != "router")
            .or_else(|| ask(&format!("props?{query}")));
        let properties = properties.unwrap_or_default();

        let template = properties["chat_template"]
            .as_str()
            .and_then(|source| Template::new(source.to_owned(), "", PINNED_DATE).ok());
        server.marks = server
            .marks
            .or_else(|| Marks::of_template(&template?, &JsonObject::new()));
        let context = properties["default_generation_settings"]["n_ctx"].as_u64();
        server.context = context
            .and_then(|length| u32::try_from(length).ok())
            .filter(|&length| length > 0);
        server.client = client(endpoint.retries)?;
        Some(server)
    }

    /// None unless the server can tokenize and apply its template, directly or behind llama-swap.
    pub fn find(endpoint: &Endpoint, entry: &ModelEntry, offline: bool) -> Option<ServerTokens> {
        let root = endpoint.url.trim_end_matches("/v1");
        let places = [
            root.to_owned(),
            format!("{root}/upstream/{}", endpoint.model.replace(' ', "%20")),
        ];
        places
            .into_iter()
            .find_map(|url| ServerTokens::at(url, endpoint, entry, offline))
    }

    fn ask(&self, path: &str, mut body: Value) -> Result<Value, Fault> {
        body["model"] = self.model.as_str().into();
        self.client.ask(path, Some(&body), |reply, _| Ok(reply))
    }

    fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.ask(path, body).map_err(|fault| anyhow!(fault.said))
    }

    pub fn tokenize(&mut self, text: &str, kind: Text) -> Result<Vec<Token>> {
        let body = json!({
            "content": text,
            "add_special": kind == Text::Start,
            "parse_special": kind != Text::Plain,
            "with_pieces": true,
        });
        let reply = self.post("tokenize", body)?;

        let listed = reply["tokens"]
            .as_array()
            .and_then(|all| all.iter().map(token_with_piece).collect::<Option<Vec<_>>>());
        let listed = listed.context("the server's /tokenize gives no pieces")?;
        let tokens = listed.iter().map(|(token, _)| *token).collect();
        self.pieces.extend(listed);
        Ok(tokens)
    }

    /// For a token that [`ServerTokens::tokenize`] has given.
    pub fn piece(&self, token: Token) -> Vec<u8> {
        self.pieces.get(&token).cloned().unwrap_or_default()
    }

    /// The prompt for one message, and where it leaves the model.
    pub fn render(&self, content: &str, level: &Level) -> Result<(String, Thinking)> {
        let mut body = JsonObject::from_iter([(
            "messages".to_owned(),
            json!([chat::message("user", content)]),
        )]);
        body::overlay(&mut body, &self.fields);
        body::overlay(&mut body, &level.values);
        body.retain(|_, value| value != "omit");

        let reply = self.post("apply-template", body.into())?;
        let mut prompt = reply["prompt"]
            .as_str()
            .context("the server's /apply-template gives no prompt")?
            .to_owned();
        let thinking = self
            .marks
            .as_ref()
            .map(|marks| close_thinking(marks, &mut prompt, &JsonObject::new(), level.closed));
        Ok((prompt, thinking.unwrap_or(Thinking::Absent)))
    }

    /// The server's text leaves out control tokens, and some models mark their thinking with those.
    fn text_of(&self, reply: &Value) -> Result<String, Fault> {
        let mut tokens = reply["tokens"].as_array().cloned().unwrap_or_default();
        if self.marks.is_none() || tokens.is_empty() {
            return Ok(reply["content"].as_str().unwrap_or_default().to_owned());
        }

        tokens.pop_if(|_| reply["stop_type"] == "eos");
        let spelt = self.ask("detokenize", json!({"tokens": tokens}))?;
        Ok(spelt["content"].as_str().unwrap_or_default().to_owned())
    }

    fn completion(
        &self,
        tokens: &[Token],
        thinking: Thinking,
        request: &Request,
        most_tokens: u32,
    ) -> Result<Completion, Fault> {
        let sampling = &request.decoding.sampling;
        let mut body = body::sampling_fields(sampling);
        let own = json!({"prompt": tokens, "n_predict": most_tokens, "seed": request.seed, "cache_prompt": true, "return_tokens": true});
        body.extend(own.as_object().cloned().unwrap_or_default());

        let begun = std::time::Instant::now();
        let reply = self.ask("completion", body.into())?;
        let count = |value: &Value| value.as_u64().and_then(|count| u32::try_from(count).ok());
        if count(&reply["tokens_evaluated"]).is_some_and(|read| (read as usize) < tokens.len()) {
            return Err(Fault::new(
                Refusal::PromptTooLong,
                "the server cut the prompt; give it a longer context".to_owned(),
            ));
        }

        let text = self.text_of(&reply)?;
        let reader = WholeReply::new(&text, self.marks.as_ref()).read(thinking == Thinking::Opened);
        let (thinking, answer) = reader.parts();
        Ok(Completion {
            reply: answer,
            thinking,
            cut_off_thinking: reader.is_thinking(),
            finish: Some(if reply["stop_type"] == "limit" {
                Finish::Length
            } else {
                Finish::Stop
            }),
            prompt_tokens: Some(tokens.len() as u32),
            output_tokens: count(&reply["tokens_predicted"]),
            cached_tokens: count(&reply["timings"]["cache_n"]),
            latency_ns: Some(begun.elapsed().as_nanos() as u64),
            streams: Some(1),
            served_model: reply["model"].as_str().map(Into::into),
            ..Completion::default()
        })
    }

    /// An error means that the server is out of reach.
    pub fn answer(
        &self,
        tokens: &[Token],
        thinking: Thinking,
        request: &Request,
        most_tokens: u32,
    ) -> Result<Answer> {
        let completion = self.completion(tokens, thinking, request, most_tokens);
        completion
            .map(|done| Answer::Given(Box::new(done)))
            .or_else(Fault::into_answer)
    }
}

/// What a text to tokenize is.
#[derive(Clone, Copy, PartialEq)]
pub enum Text {
    /// The start of a prompt, which gets a BOS if one is due.
    Start,
    /// A later part of the template.
    Template,
    /// The spelling of a control token stays text in it.
    Plain,
}
