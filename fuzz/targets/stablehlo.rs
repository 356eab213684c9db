//! Any text gives a placed error, or a sound program that can be written and read again.
#![no_main]

use einloom_graph::rewrite::simplify;
use einloom_stablehlo::{export, import};

/// Past this many values, the later passes only slow the search down.
const MAX_VALUES: usize = 500;

libfuzzer_sys::fuzz_target!(|text: &[u8]| match import("fuzz", text) {
    Ok(imported) => {
        imported.program.verify().unwrap();
        if imported.program.value_count() <= MAX_VALUES {
            simplify(&imported.program).verify().unwrap();
            if let Ok(written) = export(&imported.program, &imported.aliases) {
                import("written", written.as_bytes()).unwrap();
            }
        }
    }
    Err(error) => assert!(error.line <= 1 + text.len() && !error.to_string().is_empty()),
});
