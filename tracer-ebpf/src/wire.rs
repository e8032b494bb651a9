//! Records in the ring buffer: a `Header`, the body that its kind names, then a tail of bytes.
//!
//! A path in a tail is a run of NUL-terminated components, leaf first.

use bytemuck::{CheckedBitPattern, Pod, Zeroable};

#[repr(u16)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern)]
pub enum Kind {
    /// `StackPiece`, then stack bytes. The pieces come before the record that they belong to.
    StackPiece,
    /// `RuntimeNotes`, then pairs of `u64` whose meaning the runtime gives. It follows the stack's pieces.
    RuntimeNotes,
    /// `CodePart`, then the start of that object. It comes before the first notes that name the code.
    CodePart,
    /// `Piece`, then bytes of the table's bitmap of open descriptors.
    OpenBitsPiece,
    /// `Piece`, then the `i32` numbers of an inotify instance's watches.
    WatchesPiece,
    /// `File`, then its path.
    Opened,
    /// `File`, then its path: what a launched command starts with.
    Held,
    /// `File`, then its path: news of a descriptor that was open already.
    Described,
    /// `File`, then the `sockaddr` that was passed.
    Connected,
    /// `File`, then the `sockaddr` that was passed.
    Bound,
    /// `Range`.
    Closed,
    /// `Range`: `close_range`.
    RangeClosed,
    /// `Failure`, then the path that was passed, if any.
    Failed,
    /// `Watch`, then its path.
    WatchAdded,
    /// `Watch`.
    WatchRemoved,
    /// `Watch`: the pieces before it list every watch of `fd`.
    WatchesListed,
    /// `Unshare`.
    TableUnshared,
    /// No body: a thread ended, and its private table with it.
    TableDropped,
    /// `Fork`.
    Forked,
    /// `User`, then the NUL-separated arguments.
    Executed,
    /// `Exit`.
    Exited,
    /// `Reap`.
    Reaped,
    /// `Signal`.
    Signalled,
    /// `Mapping`, then its path.
    Mapped,
    /// `Request`: keep this stack for the records that name the request.
    Submitted,
    /// `Request`: keep this stack for those that are taken while the runtime executes this task.
    Scheduled,
    /// `Request`, whose id is a descriptor: this stack has taken it from a pool.
    Claimed,
}

/// Bits of `Header::flags`.
pub mod flag {
    /// The thread's latest stack pieces belong to this record.
    pub const HAS_STACK: u16 = 1 << 0;
    /// The thread's latest `OpenBitsPiece`s or `WatchesPiece`s are whole, and belong to this record.
    pub const HAS_PIECES: u16 = 1 << 1;
    /// The path does not reach the root: it is too long, or its file lies in no directory.
    pub const PATH_DETACHED: u16 = 1 << 2;
    /// The thread was stopped at an instruction of its own, not in a system call.
    pub const OUTSIDE_CALL: u16 = 1 << 3;
    /// The mapping is one part of a file that exec has loaded whole.
    pub const FROM_EXEC: u16 = 1 << 4;
}

/// `Header::call` of an io_uring request is this plus the opcode.
pub const URING_CALL: u32 = 1 << 16;

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident[$size:literal] { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }
        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

records! {
    Header[40] {
        /// `CLOCK_MONOTONIC`, in nanoseconds.
        time: u64,
        /// The address of the `files_struct`, which names a descriptor table.
        table: u64,
        /// The fingerprint of a stack that the reader knows, or 0.
        known_stack: u64,
        pid: u32,
        tid: u32,
        kind: u16,
        flags: u16,
        call: u32,
    }
    Registers[32] {
        ip: u64,
        sp: u64,
        fp: u64,
        /// The link register of arm64, or 0.
        lr: u64,
    }
    /// The effective ids.
    User[8] {
        uid: u32,
        gid: u32,
    }
    StackPiece[72] {
        /// 0 starts a new stack.
        index: u64,
        address: u64,
        /// What its shape is filed under, and what its fingerprint starts from.
        place: u64,
        seed: u64,
        registers: Registers,
        user: User,
    }
    Piece[8] {
        /// 0 starts a new list.
        index: u64,
    }
    Socket[32] {
        family: u16,
        kind: u16,
        local_port: u16,
        /// Big-endian.
        peer_port: u16,
        state: u64,
        peer_address: [u64; 2],
    }
    File[88] {
        fd: i32,
        /// The descriptor that this one duplicates, or -1.
        copy_of: i32,
        /// The `Request` whose stack this is charged to, or 0.
        request: u64,
        inode: u64,
        size: u64,
        filesystem_magic: u64,
        device: u32,
        mode: u32,
        links: u32,
        open_flags: u32,
        socket: Socket,
    }
    Range[8] {
        first: u32,
        last: u32,
    }
    Failure[16] {
        /// The `Request` whose stack this is charged to, or 0.
        request: u64,
        errno: i32,
        /// For a close, its argument.
        fd: i32,
    }
    Watch[8] {
        fd: i32,
        number: i32,
    }
    Unshare[16] {
        from: u64,
        /// 0 if no other thread of the process can still be using `from`.
        other_threads: u64,
    }
    Fork[24] {
        child_table: u64,
        /// The child's pid in the caller's pid namespace.
        child_inside: u64,
        child: u32,
        /// Not the caller under `CLONE_PARENT`.
        parent: u32,
    }
    Exit[16] {
        descriptor_limit: u64,
        /// As `wait` reports it.
        status: u32,
        /// Whether the parent ignores `SIGCHLD`, so that no zombie is left.
        reaps_itself: u32,
    }
    Reap[8] {
        /// As the caller's pid namespace knows it.
        child: u32,
        is_our_namespace: u32,
    }
    Signal[16] {
        receiver: u32,
        number: u32,
        to_group: u64,
    }
    /// Executable memory. `inode` is 0 if no file is behind it.
    Mapping[40] {
        start: u64,
        end: u64,
        offset: u64,
        inode: u64,
        device: u64,
    }
    Request[16] {
        id: u64,
        /// An earlier request, whose stack is to be used if it is known.
        on_behalf_of: u64,
    }
    RuntimeNotes[16] {
        /// What the thread is executing, as a `Scheduled` record named it, or 0.
        task: u64,
        /// Bits whose meaning the runtime gives.
        state: u64,
    }
    /// One descriptor in the output of the survey, which does not go through the ring.
    Surveyed[16] {
        pid: u32,
        fd: i32,
        /// 0 unless it is a file or a directory that has not been deleted.
        inode: u64,
    }
    /// An object that a runtime's code object refers to.
    CodePart[24] {
        code: u64,
        address: u64,
        part: u32,
        first_line: u32,
    }
}
