//! Streams made of whole pieces, so that the fuzzer spends its time on framing and not on JSON.

#![no_main]

const PIECES: [&[u8]; 12] = [
    b"\n",
    b"\r",
    b"\r\n",
    b" ",
    b":",
    b"data:",
    b"event: x",
    b"[DONE]",
    b"\xef\xbb\xbf",
    br#"{"choices":[{"delta":"#,
    br#"{"content":"a"}}]}"#,
    br#"{"error":{}}"#,
];

/// Most bytes choose a piece, and the rest stand for themselves.
fn piece(choice: &u8) -> &[u8] {
    PIECES
        .get(usize::from(*choice % 16))
        .copied()
        .unwrap_or(std::slice::from_ref(choice))
}

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    tierline_fuzz::check(
        "openai-chat",
        &choices.iter().flat_map(piece).copied().collect::<Vec<u8>>(),
    );
});
