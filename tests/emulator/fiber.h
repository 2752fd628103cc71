// Switching between stacks. ucontext works anywhere, but makes a system call at every switch.
#pragma once

#if defined(__x86_64__) && defined(__linux__)

struct Fiber {
  void* stack_pointer;
};

// Saves the six callee-saved registers on this stack, and takes them and a return address from the
// other.
extern "C" __attribute__((visibility("hidden"))) void switch_fiber(Fiber& from, Fiber& to);
asm(R"(
  .pushsection .text
  .globl switch_fiber
  .hidden switch_fiber
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

inline void start_fiber(Fiber& fiber, char* stack, unsigned long bytes, void (*entry)()) {
  void** top = (void**)(stack + bytes);
  top[-2] = (void*)entry;  // leaves the stack aligned as after a call
  fiber.stack_pointer = top - 8;
}

#else
#include <ucontext.h>

using Fiber = ucontext_t;

inline void switch_fiber(Fiber& from, Fiber& to) { swapcontext(&from, &to); }

inline void start_fiber(Fiber& fiber, char* stack, unsigned long bytes, void (*entry)()) {
  getcontext(&fiber);
  fiber.uc_stack.ss_sp = stack;
  fiber.uc_stack.ss_size = bytes;
  makecontext(&fiber, entry, 0);
}

#endif
