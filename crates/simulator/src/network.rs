//! What becomes of each request: how long it takes, and whether it fails.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use nsconfig_histories::RequestFault;

use crate::product::Time;

struct Armed {
    fault: RequestFault,
    after: u32,
    count: u32,
}

pub struct Network {
    rng: Rng,
    armed: VecDeque<Armed>,
    /// Out of 1,000 requests, how many meet a fault that the history does not name.
    fault_rate: u32,
    /// Out of 1,000 messages, how many take long enough to be overtaken.
    slow_rate: u32,
    /// Those faults end then, so that the operator can come to rest.
    pub calm_from: Time,
    pub down_until: Time,
}

impl Network {
    pub fn new(mut rng: Rng) -> Self {
        Self {
            fault_rate: [0, 0, 10, 40][rng.usize(..4)],
            slow_rate: [0, 20, 200][rng.usize(..3)],
            rng,
            armed: VecDeque::new(),
            calm_from: Time::default(),
            down_until: Time::default(),
        }
    }

    pub fn arm(&mut self, fault: RequestFault, after: u32, count: u32) {
        self.armed.push_back(Armed {
            fault,
            after,
            count,
        });
    }

    pub fn disarm(&mut self) {
        self.armed.clear();
    }

    /// No request fails from now on, and none is slow.
    pub fn calm(&mut self) {
        self.disarm();
        (self.fault_rate, self.slow_rate) = (0, 0);
    }

    pub fn latency(&mut self) -> Duration {
        let is_slow = self.rng.u32(..1000) < self.slow_rate;
        Duration::from_micros(self.rng.u64(100..if is_slow { 400_000 } else { 4_000 }))
    }

    pub fn next_fault(&mut self, is_write: bool, now: Time) -> Option<RequestFault> {
        use RequestFault::*;
        if now < self.down_until {
            return Some(ServerError);
        }
        if now < self.calm_from && self.rng.u32(..1000) < self.fault_rate {
            let stall = Stall(Duration::from_millis(self.rng.u64(..1000)));
            return self
                .rng
                .choice([ServerError, LostReply, KillAfterWrite, stall]);
        }
        let applies =
            |armed: &Armed| is_write || !matches!(armed.fault, LostReply | KillAfterWrite);
        let next = self.armed.iter_mut().find(|armed| applies(armed))?;
        if next.after > 0 {
            next.after -= 1;
            return None;
        }
        next.count -= 1;
        let fault = next.fault;
        self.armed.retain(|armed| armed.count > 0);
        Some(fault)
    }
}
