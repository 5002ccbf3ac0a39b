use serde_json::json;

use super::*;

fn address() -> Address {
    Shelf::States.address("a")
}

fn holding(text: &str, version: u64) -> Shown {
    let mut object = address().holding("data", json!({"a": text}));
    object["metadata"]["resourceVersion"] = version.to_string().into();
    Shown::present(object)
}

fn at(seconds: i64) -> Time {
    Time::from_unix_seconds(seconds)
}

fn observe(store: &mut Store, shown: &Shown) -> Option<StoreNews> {
    store.observe(&address(), shown, Time::default(), at(1))
}

fn begin(store: &mut Store, text: &str) -> Option<Option<u64>> {
    let save = store.begin(&address(), Some(holding(text, 0).object))?;
    Some(save.replaces)
}

#[test]
fn a_write_names_the_version_that_it_replaces_and_its_echo_is_no_news() {
    let mut store = Store::default();
    assert_eq!(begin(&mut store, "one"), Some(None));
    assert_eq!(observe(&mut store, &holding("one", 5)), None);
    let next = store.finish(&address(), &Ok(Saved::Done(holding("one", 5))), at(1));
    assert_eq!(observe(&mut store, &next[0].0), None);
    assert_eq!(begin(&mut store, "one"), None);
    assert_eq!(begin(&mut store, "two"), Some(Some(5)));
}

#[test]
fn a_write_whose_reply_was_lost_is_familiar_and_anothers_is_not() {
    for (text, expected) in [
        ("ours", StoreNews::Familiar),
        ("theirs", StoreNews::Foreign),
    ] {
        let mut store = Store::default();
        begin(&mut store, "ours");
        store.finish(
            &address(),
            &Err(Problem::new(Reason::Unavailable, "")),
            at(1),
        );
        assert_eq!(observe(&mut store, &holding(text, 5)), Some(expected));
        assert_eq!(store.take_due(|_| true, at(1)), []);
        assert_eq!(store.take_due(|_| true, at(3)), [address()]);
    }
}

#[test]
fn a_deletion_counts_unless_it_is_older_than_what_is_known() {
    let mut store = Store::default();
    let deleted = |version| Shown {
        is_deleted: true,
        ..holding("one", version)
    };
    observe(&mut store, &holding("one", 5));
    assert_eq!(observe(&mut store, &deleted(4)), None);
    assert_eq!(observe(&mut store, &deleted(6)), Some(StoreNews::Deleted));
    assert_eq!(store.take_due(|_| true, at(3)), [address()]);
    assert_eq!(begin(&mut store, "one"), Some(None));
}

#[test]
fn an_overtaken_write_learns_what_is_stored_even_if_that_is_older() {
    let mut store = Store::default();
    observe(&mut store, &holding("one", 9));
    begin(&mut store, "two");
    let next = store.finish(
        &address(),
        &Ok(Saved::Overtaken(holding("restored", 3))),
        at(2),
    );
    let news = store.observe(&address(), &next[0].0, next[0].1, at(2));
    assert_eq!(news, Some(StoreNews::Foreign));
    assert_eq!(begin(&mut store, "two"), Some(Some(3)));
}
