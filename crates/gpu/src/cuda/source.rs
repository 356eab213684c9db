//! Prints a shader as CUDA C, which needs no headers.
//!
//! Floats round as the IR says only if the compiler is told not to fuse a multiply and an add.

use std::fmt::{Display, Formatter, Result};

use einloom_core::DType;
use einloom_graph::Comparison;

use crate::shader::{Binary, Memory, Op, Parameter, Shader, Statement, Type, Unary, ValueId};

/// The name of every kernel.
pub(super) const ENTRY: &str = "run";

/// What every kernel may use. CUDA's own conversions of `f16` are in a header, which NVRTC comes without.
const PRELUDE: &str = r#"#ifdef __CUDACC__
__device__ inline float from_half(unsigned short h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
__device__ inline unsigned to_half(float x) { unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
#endif
template <class T> struct __align__(4 * sizeof(T)) Vector { T at[4]; };
template <class T> __device__ inline Vector<T> vector_at(const T& first) { return *(const Vector<T>*)&first; }
"#;

/// A shader that displays as its source.
pub(super) struct Source<'s>(pub &'s Shader);

impl Display for Source<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Shader { parameters, shared, threads, body, .. } = self.0;
        // With `__restrict__`, what was loaded may be kept across a barrier, so arrays that are written go without.
        let parameter = |(at, parameter): (usize, &Parameter)| match parameter.is_written {
            true => format!("{}* a{at}", element(parameter.dtype)),
            false => format!("const {}* __restrict__ a{at}", element(parameter.dtype)),
        };
        let parameters = Vec::from_iter(parameters.iter().enumerate().map(parameter)).join(", ");
        f.write_str(PRELUDE)?;
        writeln!(f, "extern \"C\" __global__ void __launch_bounds__({threads}) {ENTRY}({parameters}) {{")?;
        for (at, &(ty, len)) in shared.iter().enumerate() {
            writeln!(f, "  __shared__ __align__(16) {} s{at}[{}];", name(ty), len.max(1))?;
        }
        self.block(f, body, 1)?;
        writeln!(f, "}}")
    }
}

impl Display for ValueId {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "v{}", self.0)
    }
}

impl Source<'_> {
    fn block(&self, f: &mut Formatter<'_>, statements: &[Statement], depth: usize) -> Result {
        statements.iter().try_for_each(|statement| self.statement(f, statement, depth))
    }

    fn statement(&self, f: &mut Formatter<'_>, statement: &Statement, depth: usize) -> Result {
        let indent = "  ".repeat(depth);
        f.write_str(&indent)?;
        match *statement {
            Statement::Let(id, ref op) => writeln!(f, "{} {id} = {};", name(self.ty(id)), self.expression(id, op)),
            Statement::LoadVector(ids, memory, position) => {
                let values = ids.iter().enumerate().map(|(at, id)| format!("{id} = {}s.at[{at}]", ids[0]));
                let (ty, values) = (name(self.ty(ids[0])), Vec::from_iter(values).join(", "));
                writeln!(f, "auto {}s = vector_at({}); {ty} {values};", ids[0], cell(memory, position))
            }
            Statement::Declare(id, first) => writeln!(f, "{} {id} = {first};", name(self.ty(id))),
            Statement::Set(id, value) => writeln!(f, "{id} = {value};"),
            Statement::Store(memory, position, value) => writeln!(f, "{} = {value};", cell(memory, position)),
            Statement::When(condition, ref body) => {
                writeln!(f, "if ({condition}) {{")?;
                self.block(f, body, depth + 1)?;
                writeln!(f, "{indent}}}")
            }
            Statement::For { counter, start, end, ref body } => {
                writeln!(f, "for ({} {counter} = {start}; {counter} < {end}; {counter}++) {{", name(self.ty(counter)))?;
                self.block(f, body, depth + 1)?;
                writeln!(f, "{indent}}}")
            }
            Statement::Repeat(ref body, again) => {
                writeln!(f, "while (true) {{")?;
                self.block(f, body, depth + 1)?;
                writeln!(f, "{indent}  if (!{again}) break;\n{indent}}}")
            }
            Statement::Barrier => writeln!(f, "__syncthreads();"),
        }
    }

    /// An expression that converts to the type of `id` on assignment.
    fn expression(&self, id: ValueId, op: &Op) -> String {
        let ty = self.ty(id);
        match *op {
            Op::Constant(bits) => literal(ty, bits),
            Op::Thread => "threadIdx.x".into(),
            Op::Workgroup => "blockIdx.x".into(),
            Op::Unary(function, x) => unary(function, x, self.ty(x), ty),
            Op::Binary(function, x, y) => binary(function, x, y, ty),
            Op::Compare(comparison, x, y) => format!("{x} {} {y}", relation(comparison)),
            Op::MulAdd(x, y, z) => call("fma", &[x, y, z], ty),
            Op::Select(condition, x, y) => format!("{condition} ? {x} : {y}"),
            Op::Shuffle(x, mask) => format!("__shfl_xor_sync(0xffffffffu, {x}, {mask})"),
            Op::Load(memory, position) => cell(memory, position),
            Op::Get(variable) => variable.to_string(),
        }
    }

    fn ty(&self, id: ValueId) -> Type {
        self.0.types[id.0]
    }
}

fn name(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::I32 => "int",
        Type::U32 => "unsigned",
        Type::I64 => "long long",
        Type::U64 => "unsigned long long",
        Type::F32 => "float",
        Type::F64 => "double",
    }
}

/// What holds a dtype in the device's memory.
fn element(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool | DType::U8 => "unsigned char",
        DType::I8 => "signed char",
        DType::I16 => "short",
        DType::U16 | DType::F16 | DType::BF16 => "unsigned short",
        _ => name(Type::of(dtype)),
    }
}

fn cell(memory: Memory, position: ValueId) -> String {
    match memory {
        Memory::Global(at) => format!("a{at}[{position}]"),
        Memory::Shared(at) => format!("s{at}[{position}]"),
    }
}

fn literal(ty: Type, bits: u64) -> String {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match ty {
        Type::Bool => (bits != 0).to_string(),
        Type::I32 => (bits as i32).to_string(),
        Type::I64 if bits as i64 != i64::MIN => format!("{}ll", bits as i64),
        Type::U32 => format!("{bits}u"),
        Type::I64 | Type::U64 => format!("{bits}ull"),
        // Rust prints the shortest digits that read back as the same float.
        Type::F32 if single.is_normal() || single == 0.0 => format!("{single:?}f"),
        Type::F64 if double.is_normal() || double == 0.0 => format!("{double:?}"),
        Type::F32 => format!("__uint_as_float({bits:#x}u)"),
        Type::F64 => format!("__longlong_as_double((long long){bits:#x}ull)"),
    }
}

fn call(function: &str, operands: &[ValueId], ty: Type) -> String {
    let operands = Vec::from_iter(operands.iter().map(ValueId::to_string)).join(", ");
    format!("{function}{}({operands})", if ty == Type::F32 { "f" } else { "" })
}

fn unary(function: Unary, x: ValueId, from: Type, to: Type) -> String {
    match (function, from, to) {
        (Unary::Bitcast, Type::F32, _) => format!("__float_as_uint({x})"),
        (Unary::Bitcast, Type::F64, _) => format!("__double_as_longlong({x})"),
        (Unary::Bitcast, _, Type::F32) => format!("__uint_as_float({x})"),
        (Unary::Bitcast, _, Type::F64) => format!("__longlong_as_double({x})"),
        // A cast of a float that does not fit would be undefined.
        (Unary::Convert, Type::F32 | Type::F64, Type::I32) => format!("__{}2int_rz({x})", name(from)),
        (Unary::Convert, Type::F32 | Type::F64, Type::U32) => format!("__{}2uint_rz({x})", name(from)),
        (Unary::Convert, Type::F32 | Type::F64, Type::I64) => format!("__{}2ll_rz({x})", name(from)),
        (Unary::Convert, Type::F32 | Type::F64, Type::U64) => format!("__{}2ull_rz({x})", name(from)),
        (Unary::Bitcast | Unary::Convert, ..) => format!("({}){x}", name(to)),
        (Unary::FromHalf, ..) => format!("from_half({x})"),
        (Unary::ToHalf, ..) => format!("to_half({x})"),
        (Unary::Not, Type::Bool, _) => format!("!{x}"),
        (Unary::Not, ..) => format!("~{x}"),
        (Unary::Sqrt, ..) => call("sqrt", &[x], to),
        (Unary::Floor, ..) => call("floor", &[x], to),
        (Unary::Ceil, ..) => call("ceil", &[x], to),
        (Unary::Popcount, ..) => format!("__popc({x})"),
        (Unary::LeadingZeros, ..) => format!("__clz({x})"),
    }
}

fn binary(function: Binary, x: ValueId, y: ValueId, ty: Type) -> String {
    let operator = match function {
        Binary::Min => return format!("{x} < {y} ? {x} : {y}"),
        Binary::Max => return format!("{x} > {y} ? {x} : {y}"),
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Rem => "%",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::ShiftLeft => "<<",
        Binary::ShiftRight => ">>",
    };
    // In C only unsigned integers wrap, and one such operand makes the other one so too.
    let wraps = matches!(function, Binary::Add | Binary::Sub | Binary::Mul | Binary::ShiftLeft);
    match ty {
        Type::I32 | Type::I64 if wraps => format!("({}){x} {operator} {y}", name(ty.unsigned())),
        _ => format!("{x} {operator} {y}"),
    }
}

fn relation(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Eq => "==",
        Comparison::Ne => "!=",
        Comparison::Lt => "<",
        Comparison::Le => "<=",
        Comparison::Gt => ">",
        Comparison::Ge => ">=",
    }
}
