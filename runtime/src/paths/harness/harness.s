# Runs in place of `main` in the program under test, and does what a script on stdin says: see script.rs.
# It uses no library, so the user's code may define any name, and only registers that a call may change, so a stub
# can return to its caller.
#
# r8: the next word of the script.  r9: the end of the output.

.pushsection .rodata.spandrel_harness, "a"
.globl spandrel_harness
.balign 16
spandrel_harness:
    mov eax, 9                              # mmap
    mov edi, {FRAME}
    mov esi, {END} - {FRAME}
    mov edx, 3                              # PROT_READ | PROT_WRITE
    mov r10d, 0x104022                      # MAP_FIXED_NOREPLACE | MAP_NORESERVE | MAP_ANONYMOUS | MAP_PRIVATE
    mov r8, -1
    xor r9d, r9d
    syscall
    cmp rax, rdi
    jne .Lharness_fail
    lea rax, [rip + .Lharness_stub]
    mov [{STUB_ENTRY}], rax
    mov esi, {SCRIPT}
.Lharness_read:
    xor eax, eax                            # read
    xor edi, edi
    mov edx, {OUTPUT}
    sub edx, esi
    syscall
    add rsi, rax
    test rax, rax
    jg .Lharness_read
    js .Lharness_fail
    mov r8d, {SCRIPT}
    mov r9d, {OUTPUT}

.Lharness_next:
    mov rax, [r8]
    mov rdi, [r8 + 8]
    mov rcx, [r8 + 16]
    mov rsi, [r8 + 24]
    cmp eax, {COPY}
    je .Lharness_copy
    cmp eax, {WRITE}
    je .Lharness_write
    cmp eax, {REPORT}
    je .Lharness_report
    cmp eax, {CALL}
    je .Lharness_call
    cmp eax, {EXPECT}
    je .Lharness_expect
    cmp eax, {EXTEND}
    je .Lharness_extend
    cmp eax, {WRITE_THROUGH}
    je .Lharness_write_through
    cmp eax, {RESUME}
    je .Lharness_resume
    cmp eax, {SYSCALL}
    je .Lharness_syscall

.Lharness_end:
    mov esi, {OUTPUT}
.Lharness_flush:
    xor edi, edi
    mov rdx, r9
    sub rdx, rsi
    jz .Lharness_exit
    mov eax, 1                              # write
    mov edi, {RESULTS}
    syscall
    add rsi, rax
    test rax, rax
    jg .Lharness_flush
.Lharness_fail:
    mov edi, {FAILED}
.Lharness_exit:
    mov eax, 231                            # exit_group
    syscall

.Lharness_write_through:
    mov rdi, [rdi]
.Lharness_write:
    lea rsi, [r8 + 24]
    lea r8, [rsi + rcx + 7]
    and r8, -8
    test rdi, rdi
    jnz .Lharness_move
    jmp .Lharness_next

.Lharness_report:
    mov rsi, rdi
    mov rdi, r9
    add r9, rcx
    add r8, 24
    jmp .Lharness_move

.Lharness_copy:
    add r8, 32
.Lharness_move:
    cmp rcx, 8                              # The commonest length, and `rep` is slow to start.
    jne .Lharness_move_bytes
    mov rax, [rsi]
    mov [rdi], rax
    jmp .Lharness_next
.Lharness_move_bytes:
    rep movsb
    jmp .Lharness_next

.Lharness_extend:
    shl qword ptr [rdi], cl
    sar qword ptr [rdi], cl
    add r8, 24
    jmp .Lharness_next

.Lharness_expect:
    add r8, 16
    cmp rdi, [{STOPPED_IN}]
    je .Lharness_next
    jmp .Lharness_end

.Lharness_syscall:
    lea rax, [r8 + 64]
    mov [{CURSORS}], rax
    mov [{CURSORS} + 8], r9
    mov rax, rdi
    mov rdi, rcx
    mov rdx, [r8 + 32]
    mov r10, [r8 + 40]
    mov r9, [r8 + 56]
    mov r8, [r8 + 48]
    syscall
    test rax, rax
    js .Lharness_fail
    jmp .Lharness_continue

.Lharness_call:
    add r8, 24
    mov [{CURSORS}], r8
    mov [{CURSORS} + 8], r9
    mov r11, rdi
    mov rsp, rcx
    mov rdi, [{INTEGERS}]
    mov rsi, [{INTEGERS} + 8]
    mov rdx, [{INTEGERS} + 16]
    mov rcx, [{INTEGERS} + 24]
    mov r8, [{INTEGERS} + 32]
    mov r9, [{INTEGERS} + 40]
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movq xmm\n, [{VECTORS} + 8 * \n]
    .endr
    call r11
    mov [{INTEGERS}], rax
    mov [{INTEGERS} + 8], rdx
    movq [{VECTORS}], xmm0
    movq [{VECTORS} + 8], xmm1
    mov qword ptr [{STOPPED_IN}], 0
    jmp .Lharness_continue

# The first instruction of a stubbed function calls this, so the return address says which function it is.
.Lharness_stub:
    pop qword ptr [{STOPPED_IN}]
    mov [{INTEGERS}], rdi
    mov [{INTEGERS} + 8], rsi
    mov [{INTEGERS} + 16], rdx
    mov [{INTEGERS} + 24], rcx
    mov [{INTEGERS} + 32], r8
    mov [{INTEGERS} + 40], r9
.Lharness_continue:
    mov r8, [{CURSORS}]
    mov r9, [{CURSORS} + 8]
    jmp .Lharness_next

.Lharness_resume:
    add r8, 8
    mov [{CURSORS}], r8
    mov [{CURSORS} + 8], r9
    mov rax, [{INTEGERS}]
    mov rdx, [{INTEGERS} + 8]
    movq xmm0, [{VECTORS}]
    movq xmm1, [{VECTORS} + 8]
    ret

.org spandrel_harness + {SIZE}, 0xcc
.popsection
