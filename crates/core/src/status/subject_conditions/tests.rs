use nsconfig_api::ConfigKind;
use nsconfig_object::{Kind, Reason};
use serde_json::json;

use super::*;

const TYPE: &str = "Provisioned";

fn config() -> ConfigId {
    ConfigId::new(ConfigKind::Namespace, "quotas")
}

fn key(name: &str) -> ConditionKey {
    ConditionKey {
        subject: ObjectKey::new(Kind::namespace(), "", name),
        r#type: TYPE.into(),
    }
}

fn cause() -> Cause {
    Cause::new(&config(), "NotReady", "it is not healthy")
}

fn reading(conditions: &Value, verdict: Verdict) -> Option<Reading> {
    let pair = Pair::new(config(), "shop".into());
    let object = json!({"metadata": {"uid": "1"}, "status": {"conditions": conditions}});
    let mut reading = Reading::new(object, "nsconfig: ".into());
    reading.add(&pair, verdict);
    reading.writer = Some((pair, SubjectType::namespaces().clone()));
    Some(reading)
}

fn at(seconds: i64) -> Time {
    Time::from_unix_seconds(seconds)
}

/// The list that the patch writes.
fn written(patch: Option<Value>) -> Option<Value> {
    Some(patch?[3]["value"].clone())
}

fn stored_as(verdict: Verdict) -> Value {
    let patch =
        SubjectConditions::default().judge(&key("shop"), reading(&json!([]), verdict), at(0));
    written(patch).unwrap()
}

#[test]
fn each_verdict_gives_its_status_at_once_or_once_it_has_lasted() {
    use Verdict::*;
    let (none, well, unwell) = (json!([]), stored_as(Well), stored_as(Unwell(cause())));
    let foreign = json!([{"type": TYPE, "status": "True"}]);
    let (no, yes, gone) = (Some(json!("False")), Some(json!("True")), Some(Value::Null));
    let cases = [
        (&none, Well, &yes, &yes),
        (&well, Well, &None, &None),
        (&unwell, Well, &yes, &yes),
        (&well, Unwell(cause()), &no, &no),
        (&unwell, Unwell(cause()), &None, &None),
        (&none, Unknown, &None, &None),
        (&well, Unknown, &None, &None),
        (&well, Kept, &None, &None),
        (&well, Late(cause()), &None, &no),
        (&none, Late(cause()), &None, &no),
        (&well, Queued(cause()), &None, &no),
        (&none, Queued(cause()), &None, &None),
        (&well, Unselected, &gone, &gone),
        (&foreign, Unselected, &None, &None),
        (&foreign, Unwell(cause()), &no, &no),
    ];
    for (stored, verdict, at_once, later) in cases {
        let mut conditions = SubjectConditions::default();
        conditions.note_rest(config());
        let mut status_at = |time| {
            let patch = conditions.judge(&key("shop"), reading(stored, verdict.clone()), at(time));
            written(patch).map(|list| list[0]["status"].clone())
        };
        let first = status_at(0);
        assert_eq!(first, *at_once, "{stored} {verdict:?}");
        assert_eq!(first.or(status_at(2)), *later, "{stored} {verdict:?}");
    }
}

#[test]
fn other_conditions_keep_their_place_and_the_patch_depends_on_them() {
    let [first, last] = ["A", "Z"].map(|name| json!({"type": name, "status": "False"}));
    let stored = json!([first, stored_as(Verdict::Well)[0], last]);
    let reading = reading(&stored, Verdict::Unwell(cause()));
    let patch = SubjectConditions::default().judge(&key("shop"), reading, at(9));
    assert_eq!(
        patch.as_ref().unwrap()[2],
        json!({"op": "test", "path": "/status/conditions", "value": stored})
    );
    let list = written(patch).unwrap();
    assert_eq!([&list[0], &list[2]], [&first, &last]);
    assert_eq!(list[1]["lastTransitionTime"], "1970-01-01T00:00:09Z");
}

/// Judges these subjects each second for a minute, and returns how many writes that took.
fn writes_in_a_minute(
    conditions: &mut SubjectConditions,
    subjects: usize,
    reply: impl Fn(Value) -> Value,
) -> usize {
    let mut writes = 0;
    for second in 0..60 {
        conditions.tick(at(second));
        for key in (0..subjects).map(|number| key(&format!("n{number}"))) {
            let patch = conditions.judge(&key, reading(&json!([]), Verdict::Well), at(second));
            if let Some(list) = written(patch) {
                writes += 1;
                conditions.note_reply(&key, Ok(reply(list)), at(second));
            }
        }
    }
    writes
}

#[test]
fn a_condition_that_someone_keeps_removing_is_written_ever_less_often() {
    let mut conditions = SubjectConditions::default();
    assert!(writes_in_a_minute(&mut conditions, 1, |list| list) <= 10);
    let reasons = Vec::from_iter(conditions.problems(&config()).map(|(_, it)| it.reason));
    assert_eq!(reasons, [Reason::WriteLoop]);
}

#[test]
fn a_kind_that_drops_conditions_is_reported_and_tried_seldom() {
    let mut conditions = SubjectConditions::default();
    let writes = writes_in_a_minute(&mut conditions, 500, |_| Value::Null);
    assert!((500..=560).contains(&writes), "{writes}");
    let id = config();
    let is_told =
        |(_, problem): &(&Name, &Problem)| problem.message.contains("cannot hold conditions");
    assert!(conditions.problems(&id).filter(is_told).count() >= 499);
}
