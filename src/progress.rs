//! Progress on standard error, where that is a terminal.

use std::time::Duration;

use indicatif::ProgressStyle;
use nsconfig_preview::Progress;

/// It is cleared when dropped.
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    pub fn new() -> Self {
        let bar = indicatif::ProgressBar::no_length().with_style(style("{msg}"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self(bar)
    }
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the template is a constant");
    style.progress_chars("=> ")
}

impl Progress for ProgressBar {
    fn begin(&self, stage: &str, total: Option<usize>) {
        self.0.set_style(style(match total {
            Some(_) => "{spinner} {msg} [{bar:30}] {pos}/{len}",
            None => "{spinner} {msg} ({elapsed})",
        }));
        self.0.set_length(total.unwrap_or_default() as u64);
        self.0.reset();
        self.0.set_message(stage.to_owned());
    }

    fn advance(&self, count: usize) {
        self.0.inc(count as u64);
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
