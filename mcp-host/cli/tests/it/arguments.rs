use mcp_host_testkit::{Script, TestServer};
use serde_json::json;

use crate::support::{Finished, Sandbox};

struct Form {
    server: TestServer,
    sandbox: Sandbox,
}

impl Form {
    fn new() -> Self {
        let place = json!({"type": "object", "properties": {
            "zip": {"type": "string"}, "floor": {"type": "integer"}, "within": {"$ref": "#/$defs/Place"},
        }});
        let definitions = json!({"Zip": {"type": "string"}, "Place": place});
        let schema = json!({"type": "object", "$defs": definitions, "properties": {
            "text": {"type": "string"},
            "zip": {"$ref": "#/$defs/Zip"},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            "count": {"type": "integer"},
            "ratio": {"type": ["number", "null"]},
            "flag": {"type": "boolean"},
            "level": {"enum": ["1", 2]},
            "ids": {"type": "array", "items": {"type": "integer"}},
            "tags": {"type": "array", "items": {"type": "string"}},
            "filter": {"type": "object"},
            "where": {"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}]},
            "where.exact": {"type": "string"},
        }});
        let server = Script::legacy().tool(json!({"name": "form", "inputSchema": schema})).http();
        Self { sandbox: Sandbox::with_servers([("s", server.entry())]), server }
    }

    fn run(&self, words: &str) -> Finished {
        self.sandbox.run(&format!("-c mcp.json call s form {words}"))
    }

    #[track_caller]
    fn last_received(&self, arguments: &str) {
        let raw = self.server.record().calls("form").last().unwrap().raw.clone();
        assert!(raw.contains(&format!(r#""arguments":{arguments}"#)), "{raw}");
    }
}

#[test]
fn values_take_their_types_from_the_schema_and_keep_their_digits_and_order() {
    let form = Form::new();
    for (words, arguments) in [
        ("zip=01234 text=true note=12345", r#"{"zip":"01234","text":"true","note":"12345"}"#),
        (
            "ratio=1.50 count=123456789012345678901234",
            r#"{"ratio":1.50,"count":123456789012345678901234}"#,
        ),
        ("ratio=null flag=True text=", r#"{"ratio":null,"flag":true,"text":""}"#),
        ("level=1", r#"{"level":"1"}"#),
        ("level=2", r#"{"level":2}"#),
        ("ids=[1,2] tags=7", r#"{"ids":[1,2],"tags":["7"]}"#),
        ("ids=1 text=a=b ids=2", r#"{"ids":[1,2],"text":"a=b"}"#),
        (r#"'filter={"b":1,"a":2}'"#, r#"{"filter":{"b":1,"a":2}}"#),
        ("x=5 y=05 w=word v=True", r#"{"x":5,"y":"05","w":"word","v":"True"}"#),
        (
            "where.zip=12345 where.within.floor=2",
            r#"{"where":{"zip":"12345","within":{"floor":2}}}"#,
        ),
        (
            "where.exact=1 text.lang=en other.key=1",
            r#"{"where.exact":"1","text.lang":"en","other.key":1}"#,
        ),
        (r#"'filter={"z":1.0}' filter.a.b=2"#, r#"{"filter":{"z":1.0,"a.b":2}}"#),
        (r#"--args '{"where":{"floor":1}}' where.zip=1"#, r#"{"where":{"floor":1,"zip":"1"}}"#),
        ("text=@@home", r#"{"text":"@home"}"#),
        (r#"--args '{"z":1.0e2,"count":1}' count=2"#, r#"{"z":1.0e2,"count":2}"#),
    ] {
        assert_eq!(form.run(words).exits(0).stderr, "", "{words}");
        form.last_received(arguments);
    }
}

#[test]
fn wrong_arguments_are_named_and_nothing_is_sent() {
    let form = Form::new();
    form.sandbox.write("latin1.txt", b"caf\xE9");
    for (words, cause) in [
        ("count=1.5", "`count` must be of type integer"),
        ("flag=maybe", "`flag` must be of type boolean"),
        ("ids=1 ids=x", "`ids` must be of type integer[]"),
        ("tags=[a,b]", "not valid JSON"),
        ("filter=[]", "`filter` must be of type object"),
        ("where.floor=top", "`where.floor` must be of type integer"),
        ("where.within.flor=1", "did you mean `where.within.floor`?"),
        ("wehre.zip=1", "did you mean `where.zip`?"),
        ("where.zip=1 where={}", "would replace `where.zip`"),
        ("text=@- note=@-", "only one value can come from stdin"),
        ("text=a text=b", "given twice"),
        ("text=a loose", "argument 2 is not KEY=VALUE"),
        (r#"'{"text":"a=b"}'"#, "JSON goes after --args"),
        ("text=@absent", "write @@"),
        ("text=@latin1.txt", "UTF-8"),
        ("--args []", "must be a JSON object"),
        ("--args {", "not valid JSON"),
    ] {
        form.run(words).exits(2).says(cause);
    }
    assert!(form.server.record().calls("form").is_empty());
}

#[test]
fn a_key_that_nearly_spells_a_parameter_is_refused_and_any_other_is_sent() {
    let form = Form::new();
    for slip in ["cuont", "Count", "counts", "co-unt"] {
        form.run(&format!("{slip}=1")).exits(2).says("did you mean `count`?").says("--args");
    }
    assert!(form.server.record().calls("form").is_empty());
    form.run(r#"colour=red --args '{"cuont":1}'"#).exits(0);
    form.last_received(r#"{"cuont":1,"colour":"red"}"#);
}

#[test]
fn files_and_stdin_give_arguments_however_they_were_saved() {
    let form = Form::new();
    let utf16 = |text: &str| {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    form.sandbox.write("body.txt", utf16("café\n"));
    form.sandbox.write("count.txt", "\u{feff}7\r\n");
    form.run("text=@body.txt count=@count.txt").exits(0);
    form.last_received(r#"{"text":"café\n","count":7}"#);
    form.sandbox.write("args.json", utf16("{\"text\":\"é\"}\r\n"));
    form.run("--args @args.json").exits(0);
    form.last_received(r#"{"text":"é"}"#);
    form.sandbox.run_with_input("-c mcp.json call s form --args -", "{\"b\":1,\"a\":2}\n").exits(0);
    form.last_received(r#"{"b":1,"a":2}"#);
    form.sandbox.run_with_input("-c mcp.json call s form text=@-", utf16("é\n")).exits(0);
    form.last_received(r#"{"text":"é\n"}"#);
}
