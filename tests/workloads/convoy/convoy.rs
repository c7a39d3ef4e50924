// Threads take turns at a lock, which each holds while it sleeps.
use std::sync::Mutex;
use std::thread::{sleep, spawn};
use std::time::Duration;

static LEDGER: Mutex<u32> = Mutex::new(0);

#[inline(never)]
fn update() {
    let mut ledger = LEDGER.lock().unwrap(); // the lock
    *ledger += 1;
    sleep(Duration::from_millis(20));
    drop(ledger);
    sleep(Duration::from_millis(1));
}

fn main() {
    let work = || {
        for _ in 0..8 {
            update();
        }
    };
    for worker in [spawn(work), spawn(work), spawn(work), spawn(work)] {
        worker.join().unwrap();
    }
}
