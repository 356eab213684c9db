//! What generated code does with memory, as the system's page tables see it.
#![allow(unsafe_code)]

use einloom_core::{Array, DType};
use einloom_graph::random::{Case, Options, case, seeds};
use einloom_runtime::Executable;
use region::{Allocation, Protection};

/// The side of a buffer that touches a forbidden page.
#[derive(Clone, Copy)]
enum Edge {
    Start,
    End,
}

/// A buffer between two pages that fault when they are touched.
struct Fenced {
    pages: Allocation,
    start: usize,
    len: usize,
}

impl Fenced {
    fn new(len: usize, edge: Edge) -> Fenced {
        let page = region::page::size();
        let room = len.next_multiple_of(page);
        let pages = region::alloc(page + room + page, Protection::READ_WRITE).unwrap();
        for fence in [0, page + room] {
            // SAFETY: the fence is one of these pages, to which nothing refers yet.
            unsafe { region::protect(pages.as_ptr::<u8>().add(fence), page, Protection::NONE) }.unwrap();
        }
        let start = match edge {
            Edge::Start => page,
            Edge::End => page + room - len,
        };
        Fenced { pages, start, len }
    }

    fn holding(array: &Array, edge: Edge) -> Fenced {
        let mut buffer = Fenced::new(array.ty().bytes(), edge);
        buffer.bytes().copy_from_slice(array.to_contiguous().unwrap().contiguous_bytes().unwrap().unwrap());
        buffer
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the range lies between the fences.
        unsafe { std::slice::from_raw_parts_mut(self.pages.as_mut_ptr::<u8>().add(self.start), self.len) }
    }
}

fn run_fenced(executable: &Executable, case: &Case, edge: Edge) -> Vec<Array> {
    let mut arguments = Vec::from_iter(case.arguments.iter().map(|argument| Fenced::holding(argument, edge)));
    let mut results = Vec::from_iter(case.program.output_types().map(|ty| Fenced::new(ty.bytes(), edge)));
    let arguments = Vec::from_iter(arguments.iter_mut().map(|argument| &*argument.bytes()));
    let mut results = Vec::from_iter(results.iter_mut().map(Fenced::bytes));
    executable.run_into(&arguments, &mut results, 1).unwrap();
    let read = case.program.output_types().zip(results).map(|(ty, bytes)| Array::from_bytes(ty.clone(), bytes));
    read.collect::<Result<_, _>>().unwrap()
}

/// Short programs, so that most of their accesses are to arguments and results. One that strays ends the process.
#[test]
fn partial_vectors_touch_nothing_outside_their_arrays() {
    let options = Options { dtypes: DType::ALL.to_vec(), max_steps: 3, max_elements: 300, ..Options::default() };
    for case in seeds(200).map(|seed| options.case(seed)) {
        for (name, backend) in einloom_cpu::backends() {
            let executable = Executable::new(&case.program, &[], Some(backend)).unwrap();
            for edge in [Edge::Start, Edge::End] {
                let results = run_fenced(&executable, &case, edge);
                case.check(&results).unwrap_or_else(|mismatch| panic!("on {name}: {mismatch}"));
            }
        }
    }
}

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
