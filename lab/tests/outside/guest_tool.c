/* What busybox lacks. Usage: guest-tool kexec KERNEL INITRD ARGUMENTS | vm | fpu */

#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/reboot.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MUST(call) ({ long result = (long)(call); if (result == -1) err(1, #call); result; })
#define PAGE 4096

static void kexec(const char *kernel, const char *initrd, const char *arguments) {
    int files[] = {MUST(open(kernel, O_RDONLY)), MUST(open(initrd, O_RDONLY))};
    MUST(syscall(SYS_kexec_file_load, files[0], files[1], strlen(arguments) + 1, arguments, 0));
    MUST(reboot(LINUX_REBOOT_CMD_KEXEC));
}

/* Prints what a VM makes of 40 and 2. */
static void vm(void) {
    static const unsigned char add_and_halt[] = {0x01, 0xd8, 0xf4};
    int kvm = MUST(open("/dev/kvm", O_RDWR)), machine = MUST(ioctl(kvm, KVM_CREATE_VM, 0));
    void *page = (void *)MUST(mmap(0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0));
    memcpy(page, add_and_halt, sizeof add_and_halt);
    struct kvm_userspace_memory_region memory = {
        .guest_phys_addr = 0xfffff000, .memory_size = PAGE, .userspace_addr = (long)page};
    MUST(ioctl(machine, KVM_SET_USER_MEMORY_REGION, &memory));

    int cpu = MUST(ioctl(machine, KVM_CREATE_VCPU, 0));
    struct kvm_regs registers = {.rip = 0xf000, .rax = 40, .rbx = 2, .rflags = 2};
    MUST(ioctl(cpu, KVM_SET_REGS, &registers));
    MUST(ioctl(cpu, KVM_RUN, 0));
    MUST(ioctl(cpu, KVM_GET_REGS, &registers));
    printf("%llu\n", registers.rax);
}

static void restore_fpu_for_ever(void) {
    static _Alignas(16) char state[512];
    for (__builtin_ia32_fxsave(state);;)
        __builtin_ia32_fxrstor(state);
}

int main(int count, char **words) {
    if (count == 5 && !strcmp(words[1], "kexec"))
        kexec(words[2], words[3], words[4]);
    else if (count == 2 && !strcmp(words[1], "vm"))
        vm();
    else if (count == 2 && !strcmp(words[1], "fpu"))
        restore_fpu_for_ever();
    else
        errx(2, "unknown command");
}
