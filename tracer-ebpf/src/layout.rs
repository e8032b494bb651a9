//! The kernel struct members that the probes read.
//!
//! Rust emits no CO-RE relocations, so the loader looks each offset up in the running kernel's BTF
//! and writes it to the `LAYOUT` global.

/// The offset of a member that this kernel lacks.
pub const ABSENT: u32 = u32::MAX;

macro_rules! fields {
    (required { $($required:ident = $required_path:literal,)* } optional { $($optional:ident = $optional_path:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field { $($required,)* $($optional,)* }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$required,)* $(Field::$optional,)*];

            /// `struct.member.member`, through embedded structs only.
            pub const fn path(self) -> &'static str {
                match self { $(Field::$required => $required_path,)* $(Field::$optional => $optional_path,)* }
            }

            /// Whether the member depends on the kernel's version or configuration.
            pub const fn is_optional(self) -> bool {
                matches!(self, $(Field::$optional)|*)
            }
        }
    };
}

fields! {
    required {
        TaskTgid = "task_struct.tgid",
        TaskLeader = "task_struct.group_leader",
        TaskParent = "task_struct.real_parent",
        TaskPid = "task_struct.thread_pid",
        TaskFiles = "task_struct.files",
        TaskFs = "task_struct.fs",
        TaskMm = "task_struct.mm",
        TaskSignal = "task_struct.signal",
        TaskSighand = "task_struct.sighand",
        TaskExitCode = "task_struct.exit_code",
        TaskThreadPointer = "task_struct.thread.fsbase",
        TaskStatus = "task_struct.thread_info.status",
        TaskCredentials = "task_struct.cred",
        CredentialsUid = "cred.euid",
        CredentialsGid = "cred.egid",
        RegisterCall = "pt_regs.orig_ax",
        RegisterArgument0 = "pt_regs.di",
        RegisterArgument1 = "pt_regs.si",
        RegisterArgument2 = "pt_regs.dx",
        RegisterArgument3 = "pt_regs.r10",
        RegisterArgument4 = "pt_regs.r8",
        RegisterArgument5 = "pt_regs.r9",
        RegisterIp = "pt_regs.ip",
        RegisterSp = "pt_regs.sp",
        RegisterFp = "pt_regs.bp",
        RegisterBx = "pt_regs.bx",
        RegisterCx = "pt_regs.cx",
        Register12 = "pt_regs.r12",
        Register13 = "pt_regs.r13",
        Register14 = "pt_regs.r14",
        Register15 = "pt_regs.r15",
        PidLevel = "pid.level",
        PidNumbers = "pid.numbers",
        UpidNumber = "upid.nr",
        UpidNamespace = "upid.ns",
        PidNamespaceInode = "pid_namespace.ns.inum",
        SignalLiveThreads = "signal_struct.live",
        SignalLimits = "signal_struct.rlim",
        SighandActions = "sighand_struct.action",
        MmStackStart = "mm_struct.start_stack",
        MmCodeStart = "mm_struct.start_code",
        MmArgumentsStart = "mm_struct.arg_start",
        MmArgumentsEnd = "mm_struct.arg_end",
        VmaStart = "vm_area_struct.vm_start",
        VmaEnd = "vm_area_struct.vm_end",
        VmaPageOffset = "vm_area_struct.vm_pgoff",
        VmaFile = "vm_area_struct.vm_file",
        FsWorkingDirectory = "fs_struct.pwd",
        FilesUsers = "files_struct.count",
        FilesTable = "files_struct.fdt",
        TableCapacity = "fdtable.max_fds",
        TableFiles = "fdtable.fd",
        TableOpenBits = "fdtable.open_fds",
        FileInode = "file.f_inode",
        FileFlags = "file.f_flags",
        FilePath = "file.f_path",
        FilePrivate = "file.private_data",
        PathMount = "path.mnt",
        PathDentry = "path.dentry",
        DentryParent = "dentry.d_parent",
        DentryName = "dentry.d_name.name",
        VfsmountRoot = "vfsmount.mnt_root",
        MountVfsmount = "mount.mnt",
        MountParent = "mount.mnt_parent",
        MountPoint = "mount.mnt_mountpoint",
        InodeMode = "inode.i_mode",
        InodeNumber = "inode.i_ino",
        InodeLinks = "inode.i_nlink",
        InodeSize = "inode.i_size",
        InodeSuperblock = "inode.i_sb",
        SuperblockMagic = "super_block.s_magic",
        SuperblockDevice = "super_block.s_dev",
        SocketType = "socket.type",
        SocketSock = "socket.sk",
        SockFamily = "sock_common.skc_family",
        SockState = "sock_common.skc_state",
        SockLocalPort = "sock_common.skc_num",
        SockPeerPort = "sock_common.skc_dport",
        SockPeerV4 = "sock_common.skc_daddr",
    }
    optional {
        SockPeerV6 = "sock_common.skc_v6_daddr",
        GroupMarks = "fsnotify_group.marks_list",
        MarkLink = "inotify_inode_mark.fsn_mark.g_list",
        MarkNumber = "inotify_inode_mark.wd",
        RequestOpcode = "io_kiocb.opcode",
        RequestRing = "io_kiocb.ctx",
        RequestUserData = "io_kiocb.cqe.user_data",
        RequestOpenSlot = "io_open.file_slot",
        RequestAcceptSlot = "io_accept.file_slot",
        RequestSocketSlot = "io_socket.file_slot",
        RequestCloseSlot = "io_close.file_slot",
        RequestCloseFd = "io_close.fd",
        RequestPipeSlot = "io_pipe.file_slot",
        RequestPipeFds = "io_pipe.fds",
    }
}

pub type Layout = [u32; Field::ALL.len()];
