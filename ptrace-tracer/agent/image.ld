/* A flat image without relocations. The addresses are CODE and DATA of protocol.rs. */
ENTRY(spandrel_agent_start)
SECTIONS {
    . = 0x2f0000000000;
    .text : { KEEP(*(.text.spandrel_agent_entries)) *(.text .text.* .rodata .rodata.* .data.rel.ro* .got .got.plt) }
    ASSERT(. <= 0x2f0000040000, "the agent's code has outgrown its room")
    .data : { *(.data .data.*) }
    ASSERT(SIZEOF(.data) == 0, "the agent's state must start as zeros")
    . = 0x2f0000100000;
    .bss (NOLOAD) : { *(.bss .bss.*) }
    ASSERT(. <= 0x2f000c000000, "the agent's state has outgrown its room")
    /DISCARD/ : { *(.eh_frame* .gcc_except_table* .note* .comment) }
}
