// Declares a test for each habit. The file that includes this defines `try_habit`.

macro_rules! habits {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            try_habit(stringify!($name).trim_start_matches("r#"));
        }
    )*};
}

habits! {
    maps_input preads scatters rewinds duplicates reopens opens_dev_stdin needs_pipe
    deletes_input rewrites_input leaves_files fills_up closes_descriptors
    forks daemonises shell_script env libtool threads
    jumps_out throws handles_segv handles_trap sleeps uses_clock
    loads_code r#static fixed_address native sanitized rust go classifies_utf8 compares_floats
}
