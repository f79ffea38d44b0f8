//! Just enough HTTP to read a page.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

/// Short of the harness's patience, so that a paused server leaves time to ask another.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    /// The status line and the headers, as sent.
    pub head: String,
    pub body: String,
}

/// Gets an `http://HOST:PORT/PATH` URL, with extra header lines such as `Accept: text/plain`.
pub fn get(url: &str, headers: &[&str]) -> io::Result<Response> {
    let rest = url.strip_prefix("http://").expect("the URL starts with http://");
    let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let mut headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    if !headers.lines().any(|header| header.starts_with("Host:")) {
        headers += &format!("Host: {address}\r\n");
    }
    // An HTTP/1.0 answer is never chunked, and ends when the connection does.
    stream.write_all(format!("GET /{path} HTTP/1.0\r\n{headers}\r\n").as_bytes())?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    let answer = String::from_utf8_lossy(&answer);
    let parsed = answer.split_once("\r\n\r\n").and_then(|(head, body)| {
        Some(Response { status: head.split(' ').nth(1)?.parse().ok()?, head: head.to_owned(), body: body.to_owned() })
    });
    parsed.ok_or_else(|| io::Error::other(format!("{answer:?} is not an HTTP answer")))
}
