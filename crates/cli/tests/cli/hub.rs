//! Downloads, from a stand-in for the Hub that serves the tiny models on this machine.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use tempfile::TempDir;

use crate::pretrained::fixtures;
use crate::{Outcome, einloom};

#[derive(Default)]
struct Server {
    requests: AtomicUsize,
    /// Whether to hang up halfway through weights.
    breaks_off: AtomicBool,
    /// Whether to deny that there is a tokenizer.
    lacks_tokenizer: AtomicBool,
}

impl Server {
    /// Serves `tiny/FAMILY` until the tests end, and gives its address.
    fn start() -> (Arc<Server>, String) {
        let (server, listener) = (Arc::new(Server::default()), TcpListener::bind("127.0.0.1:0").unwrap());
        let (shared, address) = (server.clone(), format!("http://{}", listener.local_addr().unwrap()));
        thread::spawn(move || listener.incoming().for_each(|stream| shared.answer(stream.unwrap())));
        (server, address)
    }

    fn answer(&self, mut stream: TcpStream) {
        self.requests.fetch_add(1, SeqCst);
        let request =
            Vec::from_iter(BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
        let words = Vec::from_iter(request[0].split([' ', '/']));
        let [method, _, owner, family, "resolve", _, ref path @ .., "HTTP", _] = words[..] else {
            panic!("{request:?}")
        };
        let file = path.join("/");
        let (status, body) = match fs::read(fixtures().join(family).join(&file)) {
            _ if owner != "tiny" => ("401 Unauthorized", Vec::new()),
            _ if file == "tokenizer.json" && self.lacks_tokenizer.load(SeqCst) => ("404 Not Found", Vec::new()),
            Ok(body) => ("200 OK", body),
            Err(_) => ("404 Not Found", Vec::new()),
        };
        let (commit, length) = ("c".repeat(40), body.len());
        // As a mirror may, it names no commit for a file that is absent.
        let commit = if length > 0 { format!("X-Repo-Commit: {commit}\r\n") } else { String::new() };
        let tag = path.join("-");
        let headers = format!("ETag: \"{tag}\"\r\n{commit}Content-Length: {length}\r\nConnection: close");
        write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n").unwrap();
        let breaks_off = self.breaks_off.load(SeqCst) && file.ends_with(".safetensors");
        if method == "GET" {
            stream.write_all(&body[..if breaks_off { length / 2 } else { length }]).unwrap();
        }
    }
}

fn generate(home: &TempDir, address: &str, model: &str, offline: &str) -> Outcome {
    run(home, address, offline, &["generate", "--model", model, "--prompt", "a", "--max-tokens", "3", "--json"])
}

fn run(home: &TempDir, address: &str, offline: &str, arguments: &[&str]) -> Outcome {
    let path = home.path().to_str().unwrap();
    let variables = [
        ("HF_ENDPOINT", address),
        ("HF_HOME", path),
        ("HF_HUB_CACHE", path),
        ("HF_HUB_OFFLINE", offline),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"),
        ("NO_PROXY", "127.0.0.1"),
    ];
    einloom(home.path(), &variables, arguments)
}

#[test]
fn a_download_that_broke_off_is_made_again_and_then_needs_no_network() {
    let (home, (server, address)) = (TempDir::new().unwrap(), Server::start());
    let local = generate(&home, &address, fixtures().join("qwen2").to_str().unwrap(), "0").json();

    server.breaks_off.store(true, SeqCst);
    generate(&home, &address, "tiny/qwen2", "0").assert_fails(1, &["tiny/qwen2", ".safetensors broke off"]);
    server.breaks_off.store(false, SeqCst);
    assert_eq!(generate(&home, &address, "tiny/qwen2", "0").json()["tokens"], local["tokens"]);

    let requests = server.requests.load(SeqCst);
    assert_eq!(generate(&home, &address, "tiny/qwen2", "0").json()["tokens"], local["tokens"]);
    assert_eq!(server.requests.load(SeqCst), requests);
}

#[test]
fn offline_a_file_is_absent_only_if_the_cache_knows_so() {
    let (home, (server, address)) = (TempDir::new().unwrap(), Server::start());
    let online = generate(&home, &address, "tiny/gpt2", "0").json();
    let (requests, records) = (server.requests.load(SeqCst), home.path().join("models--tiny--gpt2"));
    assert_eq!(generate(&home, &address, "tiny/gpt2", "ON").json()["tokens"], online["tokens"]);

    fs::remove_dir_all(records.join(".no_exist")).unwrap();
    generate(&home, &address, "tiny/gpt2", "ON").assert_fails(1, &["tokenizer_config.json", "HF_HUB_OFFLINE"]);

    fs::create_dir(records.join("trees")).unwrap();
    let listing = records.join("trees").join("c".repeat(40)).with_extension("json");
    fs::write(listing, r#"{ "files": { "config.json": {} } }"#).unwrap();
    assert_eq!(generate(&home, &address, "tiny/gpt2", "ON").json()["tokens"], online["tokens"]);
    assert_eq!(server.requests.load(SeqCst), requests);
}

#[test]
fn a_model_is_refused_for_its_tokenizer_before_its_weights_are_downloaded() {
    let (home, (server, address)) = (TempDir::new().unwrap(), Server::start());
    server.lacks_tokenizer.store(true, SeqCst);
    generate(&home, &address, "tiny/gpt2", "0").assert_fails(1, &["it has no tokenizer.json"]);
    let folder = home.path().join("models--tiny--gpt2/snapshots").join("c".repeat(40));
    assert!(folder.join("config.json").exists() && !folder.join("model.safetensors").exists());
}

#[test]
fn a_gguf_file_is_downloaded_with_its_other_parts_and_nothing_else() {
    const FILE: &str = "gguf/parts-00001-of-00002.gguf";
    let (home, (server, address)) = (TempDir::new().unwrap(), Server::start());
    let local = generate(&home, &address, fixtures().join(FILE).to_str().unwrap(), "0").json();
    assert_eq!(generate(&home, &address, &format!("tiny/{FILE}"), "0").json()["tokens"], local["tokens"]);
    let folder = home.path().join("models--tiny--gguf");
    assert_eq!(fs::read_dir(folder.join("snapshots").join("c".repeat(40))).unwrap().count(), 2);
    assert!(!folder.join(".no_exist").exists());

    let requests = server.requests.load(SeqCst);
    assert_eq!(generate(&home, &address, &format!("tiny/{FILE}@main"), "0").json()["tokens"], local["tokens"]);
    assert_eq!(server.requests.load(SeqCst), requests);
    generate(&home, &address, "tiny/gguf/absent.gguf", "0").assert_fails(1, &["with the file absent.gguf on the Hub"]);
}

#[test]
fn a_pipeline_is_downloaded_part_by_part_once_the_wish_is_known_to_suit_it() {
    let (home, (server, address)) = (TempDir::new().unwrap(), Server::start());
    let imagine = |steps| {
        run(&home, &address, "0", &["imagine", "--model", "tiny/ddpm", "--steps", steps, "--out", "a.png", "--json"])
    };
    imagine("51").assert_fails(1, &["from 1 to 50 steps"]);
    let unet = home.path().join("models--tiny--ddpm/snapshots").join("c".repeat(40)).join("unet");
    assert_eq!(fs::read_dir(&unet).unwrap().count(), 1);
    assert_eq!(imagine("1").json()["steps"], 1);

    let requests = server.requests.load(SeqCst);
    assert_eq!(imagine("2").json()["steps"], 2);
    assert_eq!(server.requests.load(SeqCst), requests);
}

#[test]
fn a_wrong_id_is_named() {
    let (home, (server, address)) = (TempDir::new().unwrap(), Server::start());
    generate(&home, &address, "tiny/gpt2", "1").assert_fails(1, &["tiny/gpt2", "HF_HUB_OFFLINE"]);
    assert_eq!(server.requests.load(SeqCst), 0);
    generate(&home, &address, "tiny/absent", "0").assert_fails(1, &["tiny/absent", "nor a model of that id"]);
    generate(&home, &address, "private/gpt2", "0").assert_fails(1, &["private/gpt2", "check the id", "HF_TOKEN"]);
}

#[test]
fn a_hub_that_cannot_be_reached_is_named() {
    // The listener goes, and the connection keeps anyone else from being given its port.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _connection = (TcpStream::connect(address).unwrap(), listener.accept().unwrap());
    drop(listener);
    let outcome = generate(&TempDir::new().unwrap(), &format!("http://{address}"), "tiny/gpt2", "0");
    outcome.assert_fails(1, &["not in the cache", &address.to_string(), "cannot be reached"]);
}
