//! A scripted HTTP server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    pub path: String,
    /// In lower case.
    pub headers: String,
    pub body: Value,
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

/// `headers` are whole lines.
pub fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [
        format!(
            "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
            body.as_ref().len()
        )
        .as_bytes(),
        body.as_ref(),
    ]
    .concat()
}

pub fn chat_reply(content: &str, output_tokens: u32) -> Vec<u8> {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": output_tokens, "prompt_tokens_details": {"cached_tokens": 40}});
    response(
        200,
        "",
        json!({"choices": [{"message": {"content": content}, "finish_reason": "stop"}], "usage": usage}).to_string(),
    )
}

const STREAM_START: &[u8] =
    b"HTTP/1.1 200 X\r\nConnection: close\r\nContent-Type: text/event-stream\r\n\r\n";

/// The server waits this long before each line of a stream.
pub const EVENT_GAP: Duration = Duration::from_millis(5);

pub fn event_stream(events: impl IntoIterator<Item = Value>) -> Vec<u8> {
    let lines = String::from_iter(events.into_iter().map(|event| format!("data: {event}\n")));
    [STREAM_START, lines.as_bytes(), b"data: [DONE]\n"].concat()
}

fn write(stream: &mut TcpStream, answer: &[u8]) -> std::io::Result<()> {
    let Some(events) = answer.strip_prefix(STREAM_START) else {
        return stream.write_all(answer);
    };

    stream.set_nodelay(true)?;
    stream.write_all(STREAM_START)?;
    for line in events.split_inclusive(|&byte| byte == b'\n') {
        std::thread::sleep(EVENT_GAP);
        stream.write_all(&[line, b"\n"].concat())?;
    }
    Ok(())
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        reader
            .read_line(&mut head)
            .ok()
            .filter(|&count| count > 0)?;
    }

    let headers = head.to_lowercase();
    let mut body = vec![
        0;
        headers
            .split_once("content-length: ")
            .map_or(0, |(_, rest)| rest.lines().next().unwrap().parse().unwrap())
    ];

    reader.read_exact(&mut body).ok()?;
    Some(Request {
        path: head.split(' ').nth(1)?.to_owned(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

impl Server {
    /// `answer` is also told how many requests for the same path came before.
    pub fn start(answer: impl Fn(&Request, usize) -> Vec<u8> + Send + Sync + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server {
            url: format!("http://{}", listener.local_addr().unwrap()),
            seen: Arc::default(),
        };
        let seen = server.seen.clone();
        let answer = Arc::new(answer);

        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let seen = seen.clone();
                let answer = answer.clone();
                std::thread::spawn(move || {
                    let request = read(&stream)?;
                    let mut seen = seen.lock().unwrap();
                    let earlier = seen
                        .iter()
                        .filter(|other| other.path == request.path)
                        .count();
                    seen.push(request.clone());
                    drop(seen);
                    write(&mut stream, &answer(&request, earlier)).ok()
                });
            }
        });

        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }
}
