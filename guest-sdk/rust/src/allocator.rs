//! Hands out small blocks from a list for each size, in front of the system's allocator.
//!
//! Every event allocates its strings and frees them a moment later. General allocators split and merge
//! blocks for that, and give each a header, which spreads states over more memory. A freed small block
//! serves only its own size again; the host replaces an instance that grows too large.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// Blocks come in multiples of this size, and are aligned to it.
const STEP: usize = 8;
const SIZES: usize = 16;
const CHUNK: Layout = Layout::new::<[u64; 4096]>();

#[global_allocator]
static ALLOCATOR: Recycler = Recycler {
    free: [const { Cell::new(ptr::null_mut()) }; SIZES],
    unused: Cell::new((ptr::null_mut(), 0)),
};

struct Recycler {
    /// By size, the first free block. Each starts with a pointer to the next.
    free: [Cell<*mut u8>; SIZES],
    /// What is left of the last chunk. All sizes share it, so that a state's strings lie together.
    unused: Cell<(*mut u8, usize)>,
}

// SAFETY: a component has one thread.
#[cfg(not(target_feature = "atomics"))]
unsafe impl Sync for Recycler {}

/// None for a block that the system handles.
#[inline(always)]
fn size_index(layout: Layout) -> Option<usize> {
    let index = layout.size().wrapping_sub(1) / STEP;
    (index < SIZES && layout.align() <= STEP).then_some(index)
}

impl Recycler {
    /// Out of line, so that the quick way is short enough to be inlined.
    #[inline(never)]
    unsafe fn new_block(&self, layout: Layout) -> *mut u8 {
        let Some(index) = size_index(layout) else { return unsafe { System.alloc(layout) } };
        let bytes = (index + 1) * STEP;
        let (block, left) = match self.unused.get() {
            (_, left) if left < bytes => (unsafe { System.alloc(CHUNK) }, CHUNK.size()),
            unused => unused,
        };
        if !block.is_null() {
            self.unused.set((block.wrapping_add(bytes), left - bytes));
        }
        block
    }
}

#[inline(never)]
unsafe fn give_back(block: *mut u8, layout: Layout) {
    unsafe { System.dealloc(block, layout) }
}

// SAFETY: a small block is cut once from a chunk that is never freed, and is on the list of its size only
// while it is free. Every other one comes from the system and goes back there.
unsafe impl GlobalAlloc for Recycler {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match size_index(layout).map(|index| &self.free[index]) {
            Some(first) if !first.get().is_null() => {
                first.replace(unsafe { first.get().cast::<*mut u8>().read() })
            }
            _ => unsafe { self.new_block(layout) },
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match size_index(layout) {
            Some(index) => unsafe {
                block.cast::<*mut u8>().write(self.free[index].replace(block))
            },
            None => unsafe { give_back(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the new size makes a valid layout.
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (size_index(layout), size_index(wanted)) {
            (None, None) => return unsafe { System.realloc(block, layout, size) },
            (old, new) if old == new => return block,
            _ => {}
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
