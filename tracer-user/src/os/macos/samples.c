// Answers that libproc could give, for `samples.rs` to compile and `tests.rs` to decode.
#include <fcntl.h>
#include <mach/vm_prot.h>
#include <signal.h>
#include <sys/proc.h>
#include <sys/proc_info.h>
#include <sys/resource.h>

// This flavor is private, and so in no header that Zig has. It answers with a public struct.
#define PROC_PIDREGIONPATHINFO2 22

#define SAMPLE(name, flavor, kind, type, ...) \
    const struct { \
        uint64_t header[3]; \
        struct type value; \
    } sample_##name = {{flavor, kind, sizeof(struct type)}, {__VA_ARGS__}}

#define PROCESS(name, ...) \
    SAMPLE(name, PROC_PIDTBSDINFO, 0, proc_bsdinfo, .pbi_ppid = 1, .pbi_pgid = 5, .pbi_comm = "node", \
           .pbi_start_tvsec = 100, .pbi_start_tvusec = 2000, __VA_ARGS__)
PROCESS(running, .pbi_status = SRUN);
PROCESS(exiting, .pbi_status = SRUN, .pbi_flags = PROC_FLAG_INEXIT);
PROCESS(zombie, .pbi_status = SZOMB, .pbi_xstatus = SIGKILL);

SAMPLE(short_info, PROC_PIDT_SHORTBSDINFO, 0, proc_bsdshortinfo, .pbsi_ppid = 1, .pbsi_pgid = 5, .pbsi_status = SRUN,
       .pbsi_comm = "sshd", .pbsi_uid = 501, .pbsi_gid = 20);
SAMPLE(task, PROC_PIDTASKINFO, 0, proc_taskinfo, .pti_total_user = 20, .pti_total_system = 4);
SAMPLE(usage, RUSAGE_INFO_V0, 0, rusage_info_v0, .ri_resident_size = 4096, .ri_phys_footprint = 6000000);
SAMPLE(list_entry, PROC_PIDLISTFDS, 0, proc_fdinfo, .proc_fd = 3, .proc_fdtype = PROX_FDTYPE_FSEVENTS);

#define VNODE(name, mode, links, path) \
    SAMPLE(name, PROC_PIDFDVNODEPATHINFO, PROX_FDTYPE_VNODE, vnode_fdinfowithpath, \
           .pfi = {.fi_openflags = FREAD, .fi_offset = 512}, .pvip.vip_path = path, \
           .pvip.vip_vi.vi_stat = {.vst_mode = mode, .vst_nlink = links, .vst_ino = 77, .vst_size = 50})
VNODE(file, S_IFREG, 1, "/w/a.txt");
VNODE(deleted_file, S_IFREG, 0, "/w/deleted");
VNODE(directory, S_IFDIR, 1, "/w");
VNODE(terminal, S_IFCHR, 1, "/dev/ptmx");

SAMPLE(pipe_end, PROC_PIDFDPIPEINFO, PROX_FDTYPE_PIPE, pipe_fdinfo, .pipeinfo.pipe_handle = 8);
SAMPLE(queue, PROC_PIDFDKQUEUEINFO, PROX_FDTYPE_KQUEUE, kqueue_fdinfo, .pfi.fi_openflags = FREAD);
SAMPLE(shared_memory, PROC_PIDFDPSHMINFO, PROX_FDTYPE_PSHM, pshm_fdinfo, .pshminfo.pshm_name = "cache");
SAMPLE(semaphore, PROC_PIDFDPSEMINFO, PROX_FDTYPE_PSEM, psem_fdinfo, .pseminfo.psem_name = "lock");

// The send queue is not what the program has left unread.
#define SOCKET(name, ...) \
    SAMPLE(name, PROC_PIDFDSOCKETINFO, PROX_FDTYPE_SOCKET, socket_fdinfo, \
           .psi = {.soi_so = 9, .soi_rcv.sbi_cc = 256, .soi_snd.sbi_cc = 3, __VA_ARGS__})
#define TCP(name, state, ...) \
    SOCKET(name, .soi_kind = SOCKINFO_TCP, .soi_proto.pri_tcp = {.tcpsi_state = state, .tcpsi_ini = {__VA_ARGS__}})
TCP(listener, TSI_S_LISTEN, .insi_lport = htons(8080));
TCP(accepted, TSI_S__CLOSE_WAIT, .insi_lport = htons(8080), .insi_fport = htons(50000), .insi_vflag = INI_IPV4,
    .insi_faddr.ina_46.i46a_addr4.s_addr = htonl(0x0A000002));
TCP(dialled, TSI_S_ESTABLISHED, .insi_lport = htons(50001), .insi_fport = htons(443), .insi_vflag = INI_IPV6,
    .insi_faddr.ina_6 = IN6ADDR_LOOPBACK_INIT);
SOCKET(datagrams, .soi_kind = SOCKINFO_IN, .soi_type = SOCK_DGRAM, .soi_proto.pri_in.insi_lport = htons(5353));
SOCKET(local_client, .soi_kind = SOCKINFO_UN, .soi_proto.pri_un.unsi_caddr.ua_sun.sun_path = "/run/db.sock");
SOCKET(local_server, .soi_kind = SOCKINFO_UN, .soi_proto.pri_un.unsi_addr.ua_sun.sun_path = "/run/app.sock");

#define REGION(name, start, protection) \
    SAMPLE(name, PROC_PIDREGIONPATHINFO2, 0, proc_regionwithpathinfo, .prp_vip.vip_path = "/a", \
           .prp_prinfo = {.pri_address = start, .pri_size = 0x100, .pri_protection = protection}, \
           .prp_vip.vip_vi.vi_stat.vst_ino = 3)
REGION(code, 0x100, VM_PROT_READ | VM_PROT_EXECUTE);
REGION(data, 0x200, VM_PROT_READ | VM_PROT_WRITE);
REGION(more_code, 0x400, VM_PROT_READ | VM_PROT_EXECUTE);
