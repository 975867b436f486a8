//! Calls that run as tasks, in both eras.

use std::sync::{Arc, Mutex};

use mcp_host::{BoxFuture, Error, ErrorKind, Handlers, Interceptor, Invocation, Outcome};
use mcp_host::{Started, Task, TaskStatus};
use mcp_host_testkit::{Action, Rule, Script, skip_when};
use serde_json::json;

use crate::support::Kind::*;
use crate::support::*;

fn rig(kind: Kind) -> Rig {
    Rig::new(kind.serve(Script::tasks))
}

async fn start(rig: &Rig, seconds: u32) -> Task {
    match rig.call("report", json!({"seconds": seconds})).start().await.unwrap() {
        Started::Task(task) => task,
        Started::Complete(_) => panic!("it made no task"),
    }
}

#[derive(Clone, Default)]
struct Methods(Arc<Mutex<Vec<(String, bool)>>>);

impl Interceptor for Methods {
    fn intercept<'a>(&'a self, it: Invocation<'a>) -> BoxFuture<'a, Result<Outcome, Error>> {
        Box::pin(async move {
            let method = it.method().to_owned();
            let outcome = it.proceed().await?;
            let has_result = outcome.result().is_some_and(|it| it.get().contains("is done"));
            self.0.lock().unwrap().push((method, has_result));
            Ok(outcome)
        })
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_call_waits_for_its_task_and_is_one_request_to_interceptors() {
    each(ALL, async |kind| {
        let (seen, heard) = (Methods::default(), Arc::new(Mutex::new(Vec::new())));
        let rig = Rig::with_host(kind.serve(Script::tasks), |it| it.interceptor(seen.clone()));
        let hearing = Arc::clone(&heard);
        let call = rig.call("report", json!({"seconds": 0.1}));
        let result = call.on_progress(move |it| hearing.lock().unwrap().push(it)).await.unwrap();
        assert_eq!(
            result.raw().get(),
            r#"{"content":[{"text":"report is done: {}","type":"text"}]}"#
        );
        let heard = heard.lock().unwrap().clone();
        assert!(!kind.is_modern() || heard[0].message() == Some("it is working"));
        assert_eq!(heard.iter().any(|it| it.total() == Some(10.0)), !kind.is_modern());
        assert_eq!(*seen.0.lock().unwrap(), [("tools/call".to_owned(), true)]);
        rig.host.shutdown().await.unwrap();
        let record = rig.peer.record();
        assert_eq!((record.calls("report").len(), record.messages("tasks/cancel").len()), (1, 0));
        assert!(record.violations().is_empty());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_fails_gives_what_its_call_would_have() {
    each(ALL, async |kind| {
        let rig = rig(kind);
        assert!(rig.call("failing_job", json!({})).await.unwrap().is_error());
        let error = rig.call("protocol_error_job", json!({})).on_task(|_| {}).await.unwrap_err();
        assert_eq!(error.rpc_error().unwrap().message(), "the job broke");
        let refused = rig.call("report", json!({})).without_task().await.unwrap_err();
        assert_eq!((refused.kind(), rig.peer.record().runs("report").len()), (ErrorKind::Rpc, 0));
    })
    .await;
}

#[tokio::test]
async fn dropping_the_call_or_its_time_out_cancels_the_task() {
    in_turn(pairs(&ALL, &[true, false]), async |(kind, is_dropped)| {
        let rig = rig(kind);
        let call = rig.call("report", json!({"seconds": 600}));
        let polled = rig.peer.wait_for(|it| !it.messages("tasks/get").is_empty());
        if is_dropped {
            tokio::select! {
                outcome = call.into_future() => panic!("{outcome:?}"),
                _ = polled => {}
            }
        } else {
            let error = skip_when(call.timeout(BRIEF), polled, BRIEF).await.unwrap_err();
            assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::Timeout, true));
        }
        rig.peer.wait_for(|it| it.messages("tasks/cancel").len() == 1).await;
        assert!(rig.peer.record().violations().is_empty());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_question_of_a_task_is_put_once() {
    each(ALL, async |kind| {
        let asked = Arc::new(Mutex::new(0));
        let count = Arc::clone(&asked);
        let handlers = Handlers::new().form(move |_| {
            *count.lock().unwrap() += 1;
            async { Ok(json!({"action": "accept", "content": {"name": "Ada"}})) }
        });
        let rig = Rig::with_host(kind.serve(Script::tasks), |it| it.handlers(handlers));
        let result = rig.call("multi_input", json!({})).on_task(|_| {}).await.unwrap();
        assert_eq!((result.text().matches("Ada").count(), *asked.lock().unwrap()), (2, 2));
        assert!(rig.call("test_tool_with_task", json!({})).await.unwrap().text().contains("Ada"));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_connection_repeats_the_poll_and_never_the_call() {
    each([(ModernHttp, "tasks/get"), (LegacyHttp, "tasks/result")], async |(kind, method)| {
        let cut = Rule::on(method).times(2).then(Action::Drop);
        let rig = Rig::new(kind.serve(|script| script.tasks().rule(cut)));
        assert!(rig.call("report", json!({})).await.unwrap().text().contains("is done"));
        let record = rig.peer.record();
        assert_eq!((record.calls("report").len(), record.messages(method).len()), (1, 3));
    })
    .await;
    each(STDIO, async |kind| {
        let exit = Rule::on("tasks/get").in_start(1).then(Action::Exit(1));
        let rig = Rig::new(kind.serve(|script| script.tasks().rule(exit)));
        assert!(rig.call("report", json!({"seconds": 600})).await.unwrap_err().may_have_run());
        assert_eq!(rig.peer.record().calls("report").len(), 1);
    })
    .await;
}

#[tokio::test]
async fn another_host_comes_back_to_a_stored_handle() {
    in_turn(STREAMABLE, async |kind| {
        let rig = rig(kind);
        let stored =
            serde_json::to_string(&[start(&rig, 0).await, start(&rig, 600).await]).unwrap();
        rig.host.shutdown().await.unwrap();

        let later = agent_on(json!({"s": rig.peer.entry()}));
        let [quick, slow]: [Task; 2] = serde_json::from_str(&stored).unwrap();
        assert!(!format!("{slow:?}").contains(slow.id()));
        assert!(later.task_result(&quick).await.unwrap().text().contains("is done"));
        let polled = rig.peer.wait_for(|it| {
            it.messages("tasks/get").iter().any(|it| it.params()["taskId"] == slow.id())
        });
        let waited = skip_when(later.task_result(&slow).timeout(BRIEF), polled, BRIEF).await;
        assert_eq!(waited.unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!(later.task(&slow).await.unwrap().status(), TaskStatus::Working);
        later.cancel_task(&slow).await.unwrap();
        assert_eq!(later.task(&slow).await.unwrap().status(), TaskStatus::Cancelled);
        assert!(later.task_result(&slow).await.unwrap_err().to_string().contains("cancelled"));
        assert!(rig.peer.record().violations().is_empty());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_that_has_no_tasks_is_called_plainly() {
    each(pairs(&STREAMABLE, &[true, false]), async |(kind, has_tasks)| {
        let rig = if has_tasks { rig(kind) } else { Rig::new(kind.plain()) };
        assert!(matches!(rig.echo().start().await.unwrap(), Started::Complete(_)));
        let sent = rig.peer.record().calls("echo")[0].params().to_string();
        assert_eq!(sent.contains("task"), has_tasks && kind.is_modern(), "{sent}");
    })
    .await;
}
