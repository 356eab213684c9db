//! What generated code does with memory, as the system's page tables see it.

use einloom_graph::random::case;
use einloom_runtime::Executable;

#[test]
fn code_is_not_left_writable() {
    let program = case(0).program;
    for (name, backend) in einloom_cpu::backends() {
        let executable = Executable::new(&program, &[], Some(backend)).unwrap();
        assert!(executable.kernel_count() > 0);
        for region in region::query_range(std::ptr::null::<u8>(), usize::MAX).unwrap().map(Result::unwrap) {
            assert!(!(region.is_writable() && region.is_executable()), "{region:?} after compiling for {name}");
        }
    }
}
