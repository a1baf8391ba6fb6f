/* Runs a command that may not call process_vm_readv, or close_range.
 *
 * usage: seccomp fail|kill COMMAND...      `fail` is what container runtimes do, and `kill` what systemd does
 *        seccomp close_range COMMAND...    kills, as an old systemd does for a call that it does not know
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strcmp(argv[1], "close_range") ? SYS_process_vm_readv : SYS_close_range, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, strcmp(argv[1], "fail") ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
        execvp(argv[2], argv + 2);
    }
    perror("seccomp");
    return 127;
}
