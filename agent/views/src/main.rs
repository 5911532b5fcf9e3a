//! `falsework-views`.

fn main() -> std::process::ExitCode {
    falsework_views::main()
}
