#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| tierline_fuzz::inbound::check_reply(body));
