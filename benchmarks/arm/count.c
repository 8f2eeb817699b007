/* A QEMU 7.2 plugin. Each time the guest calls getppid(), it prints how many instructions have run. */
#include <inttypes.h>
#include <stdio.h>

/* Debian ships no header for QEMU's plugin interface, so the little that is used is declared here. */
typedef uint64_t word;
struct block;
size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, int operation, void *counter, word amount);
void qemu_plugin_register_vcpu_tb_trans_cb(word id, void (*)(word, struct block *));
void qemu_plugin_register_vcpu_syscall_ret_cb(word id, void (*)(word, unsigned, int64_t, int64_t));

enum { ADD = 0, ARM64_GETPPID = 173 };
int qemu_plugin_version = 1;
static word instructions;

static void translated(word id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, ADD, &instructions, qemu_plugin_tb_n_insns(block));
}

static void called(word id, unsigned processor, int64_t call, int64_t result) {
    if (call == ARM64_GETPPID) dprintf(1, "%" PRIu64 "\n", instructions);
}

int qemu_plugin_install(word id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, called);
    return 0;
}
