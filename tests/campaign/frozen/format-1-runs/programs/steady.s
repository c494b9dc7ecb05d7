# Reads stdin, idles a little and exits by the first byte. A batch outlives only an equal build, so this has no
# library and no compiler to vary between machines. No input takes a new edge, so no mutant gives way to a trimming.
    .text
    .globl _start
    .type _start, @function
_start:
    .cfi_startproc
    push $0
    xor %eax, %eax
    xor %edi, %edi
    mov %rsp, %rsi
    mov $1, %edx
    syscall
    mov $10000000, %ecx
1:  dec %ecx
    jnz 1b
    pop %rdi
    and $63, %edi
    mov $231, %eax
    syscall
    .cfi_endproc
    .size _start, . - _start
    .section .note.GNU-stack, "", @progbits
