//! Keeps a few freed small blocks for reuse, in front of the system's allocator.
//!
//! Every event allocates its strings and frees them a moment later. General allocators split and merge
//! blocks for that, which took a tenth of a rebuild.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// Blocks come in multiples of this size, and are aligned to it.
const STEP: usize = 16;
const SIZES: usize = 8;
/// For each size. Any more go back to the system, so that other sizes can use the memory.
const MOST_KEPT: usize = 64;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler([const { Shelf::empty() }; SIZES]);

struct Recycler([Shelf; SIZES]);

// SAFETY: a component has one thread.
#[cfg(not(target_feature = "atomics"))]
unsafe impl Sync for Recycler {}

/// Free blocks of one size. Each starts with a pointer to the next.
struct Shelf {
    first: Cell<*mut u8>,
    count: Cell<usize>,
}

impl Shelf {
    const fn empty() -> Self {
        Self { first: Cell::new(ptr::null_mut()), count: Cell::new(0) }
    }
}

impl Recycler {
    /// The shelf for a small layout, and the layout that the system is asked for.
    #[inline]
    fn place(&self, layout: Layout) -> (Option<&Shelf>, Layout) {
        let index = layout.size().wrapping_sub(1) / STEP;
        match self.0.get(index).filter(|_| layout.align() <= STEP) {
            // SAFETY: `STEP` is a power of two, and the size is small.
            Some(shelf) => (Some(shelf), unsafe {
                Layout::from_size_align_unchecked((index + 1) * STEP, STEP)
            }),
            None => (None, layout),
        }
    }
}

// SAFETY: every block comes from the system with the layout that `place` gives, goes back with the same,
// and is on a shelf only while it is free.
unsafe impl GlobalAlloc for Recycler {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.place(layout) {
            (Some(shelf), _) if shelf.count.get() > 0 => {
                shelf.count.set(shelf.count.get() - 1);
                shelf.first.replace(unsafe { shelf.first.get().cast::<*mut u8>().read() })
            }
            (_, layout) => unsafe { System.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.place(layout) {
            (Some(shelf), _) if shelf.count.get() < MOST_KEPT => {
                shelf.count.set(shelf.count.get() + 1);
                unsafe { block.cast::<*mut u8>().write(shelf.first.replace(block)) }
            }
            (_, layout) => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the new size makes a valid layout.
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        let (old, new) = (self.place(layout).1, self.place(wanted).1);
        if old.align() == new.align() {
            return unsafe { System.realloc(block, old, new.size()) };
        }
        let moved = unsafe { self.alloc(wanted) };
        if !moved.is_null() {
            unsafe {
                ptr::copy_nonoverlapping(block, moved, layout.size().min(size));
                self.dealloc(block, layout);
            }
        }
        moved
    }
}
