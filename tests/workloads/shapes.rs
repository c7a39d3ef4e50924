//! Works under a trait method of a generic type.
use std::time::{Duration, Instant};

mod geo {
    pub trait Smooth {
        fn smooth(&mut self);
    }

    pub struct Grid<T>(pub T);

    #[inline(always)]
    fn mix(cell: &mut u64) {
        for _ in 0..100_000 {
            unsafe { std::ptr::write_volatile(cell, std::ptr::read_volatile(cell) ^ 31) }
        }
    }

    impl Smooth for Grid<u64> {
        #[inline(never)]
        fn smooth(&mut self) {
            mix(&mut self.0);
        }
    }
}

#[inline(never)]
fn drive(grid: &mut impl geo::Smooth) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(600) {
        grid.smooth();
    }
}

fn main() {
    drive(&mut geo::Grid(1));
}
