//! Hugging Face's tokenizers and MiniJinja, for C++. Errors and panics both arrive as exceptions.

mod template;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use tokenizers::{DecodeOptions, EncodeOptions, Result};

#[cxx::bridge(namespace = "shardd::bridge")]
mod ffi {
    extern "Rust" {
        type Tokenizer;
        type Decoder;

        fn load_tokenizer(json: &[u8]) -> Result<Box<Tokenizer>>;
        fn encode(self: &Tokenizer, text: &[u8], add_special_tokens: bool) -> Result<Vec<u32>>;
        fn decode(self: &Tokenizer, ids: &[u32]) -> Result<String>;
        fn decoder(self: &Tokenizer, context: &[u32]) -> Box<Decoder>;
        fn step(self: &mut Decoder, id: u32) -> Result<String>;

        fn render_template(source: &[u8], variables_json: &[u8]) -> Result<String>;
    }
}

struct Tokenizer(tokenizers::Tokenizer);
struct Decoder(tokenizers::DecodeStream);

/// Turns a panic into an error. One that reached C++ would abort the process.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| panic::set_hook(Box::new(|_| {})));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|reason| {
        let text = reason.downcast_ref::<String>().map(String::as_str);
        Err(text.or(reason.downcast_ref::<&str>().copied()).unwrap_or("a panic").into())
    })
}

fn load_tokenizer(json: &[u8]) -> Result<Box<Tokenizer>> {
    guarded(|| Ok(Box::new(Tokenizer(tokenizers::from_bytes(json)?))))
}

impl Tokenizer {
    fn encode(&self, text: &[u8], add_special_tokens: bool) -> Result<Vec<u32>> {
        // A tokenizer saved during training may ask to pad or truncate, which a prompt must not.
        let options = EncodeOptions::default()
            .with_add_special_tokens(add_special_tokens)
            .without_padding()
            .without_truncation();
        guarded(|| Ok(self.0.encode(str::from_utf8(text)?, &options).wait()?[0].ids().to_vec()))
    }

    fn decode(&self, ids: &[u32]) -> Result<String> {
        guarded(|| self.0.decode(ids, &DecodeOptions::default()))
    }

    fn decoder(&self, context: &[u32]) -> Box<Decoder> {
        Box::new(Decoder(self.0.decode_stream(context.to_vec(), DecodeOptions::default())))
    }
}

impl Decoder {
    fn step(&mut self, id: u32) -> Result<String> {
        guarded(|| Ok(self.0.step(&[id])?.unwrap_or_default()))
    }
}

fn render_template(source: &[u8], variables_json: &[u8]) -> Result<String> {
    guarded(|| template::render(str::from_utf8(source)?, serde_json::from_slice(variables_json)?))
}
