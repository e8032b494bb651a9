fn main() -> std::process::ExitCode {
    fdtrace::main()
}
