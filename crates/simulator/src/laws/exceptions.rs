//! An exception ends on time, also for a subject that has come to fail.

use crate::failure::{Failure, Law, Rule};
use crate::history::config::USUAL_SIZE;
use crate::history::statement::Statement;
use crate::play::record::{Calm, Record, said_of, sole_claim};

pub const ENDS: Rule = Rule(
    Law::Guarantee,
    "no failure keeps an exception that has run out",
);

pub fn check(record: &Record) -> Vec<Failure> {
    let end = record.end();
    let outlasts = |statement: &Statement| {
        let (config, address, subject) =
            (&statement.config, &statement.address, &statement.subject);
        sole_claim(&record.moments, address)?;
        let annotations = &end.objects.value(address)["metadata"]["annotations"];
        let size = annotations[format!("size.example.com/{}", config.name)].as_str()?;
        // One that had no end when the object was last written is ended by an edit, which a failure holds up.
        let has_had_an_end = said_of(&record.moments, address).all(|it| {
            let entry = &it.config.fields["valuesFor"][0];
            (entry.is_null() || entry["until"].is_string()) && !it.template().is_once()
        });
        let is_kept = statement.object.is_none()
            && size != USUAL_SIZE
            && has_had_an_end
            && config.size_of(subject, end.time) == Some(USUAL_SIZE)
            && !end.is_stopped(config.name, subject);
        is_kept.then(|| {
            ENDS.broken_at(address, format!("is still {size}"))
                .of(config.name)
        })
    };
    let statements = end.latest_statements().filter(|_| end.calm == Calm::Rest);
    statements.filter_map(outlasts).collect()
}
