// Preloaded into a process on Linux, this hides AVX-512 and VNNI from every library in it.
//
// ONNX Runtime has no setting for that. So the kernel is asked to trap the CPUID instruction, and
// the handler answers in its place.

#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>

namespace {

bool trap_cpuid(bool trap) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, !trap) == 0; }

void answer(int, siginfo_t* fault, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code = reinterpret_cast<const unsigned char*>(registers[REG_RIP]);
  if (fault->si_code != SI_KERNEL || code[0] != 0x0f || code[1] != 0xa2) {
    signal(SIGSEGV, SIG_DFL);  // a real crash
    return;
  }
  const unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX];
  unsigned a, b, c, d;
  trap_cpuid(false);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  trap_cpuid(true);
  if (leaf == 7) {  // the leaf of AVX2, and of all that came after it
    b &= subleaf == 0 ? bit_AVX2 | bit_BMI | bit_BMI2 | bit_SHA | bit_ADX : 0;
    a = c = d = 0;
  }
  registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) void start() {
  struct sigaction action = {};
  action.sa_sigaction = answer;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  if (!trap_cpuid(true)) {
    std::fputs("this CPU or kernel can't trap CPUID, so it can't be held to AVX2\n", stderr);
    _exit(1);
  }
}

}  // namespace
