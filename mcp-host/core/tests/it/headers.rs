use mcp_host_core::headers::{decode_mirrored, encode_mirrored, is_reserved, sensitive_value};
use proptest::prelude::*;

#[test]
fn mirrored_values_are_encoded_as_the_specification_shows() {
    for (text, header) in [
        ("us-west1", "us-west1"),
        ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
        (" padded ", "=?base64?IHBhZGRlZCA=?="),
        ("line1\nline2", "=?base64?bGluZTEKbGluZTI=?="),
        ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
    ] {
        assert_eq!(encode_mirrored(text), header);
    }
}

#[test]
fn values_are_trimmed_masked_and_free_of_control_characters() {
    let value = sensitive_value(" 東京\n").unwrap();
    assert_eq!(value.as_bytes(), "東京".as_bytes());
    assert!(value.is_sensitive());
    for text in ["a\nb", "a\tb", "a\0b", "a\u{85}b"] {
        assert_eq!(sensitive_value(text), None);
    }
}

#[test]
fn every_parameter_header_is_reserved() {
    assert!(is_reserved(&"Mcp-Param-Region".parse().unwrap()));
    assert!(!is_reserved(&"Mcp-Custom".parse().unwrap()));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn decoding_undoes_encoding(text in "(=\\?base64\\?)?[ -~\t\né]{0,12}(\\?=)?") {
        prop_assert_eq!(decode_mirrored(&encode_mirrored(&text)), Some(text));
    }
}
