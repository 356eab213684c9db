//! Prints a shader as WGSL.
//!
//! WGSL lets a compiler fuse and reorder float arithmetic, and assume that nothing is NaN or infinite. So float constants
//! and rounded results go through `exact`, which adds to their bits a zero that is only known at run time, and
//! comparisons look for NaN in the bits.

use std::fmt::{Result, Write};

use einloom_graph::Comparison;

use super::arrays::{self, Binding};
use crate::shader::{Binary, Memory, Op, Shader, Statement, Type, Unary, ValueId};

/// A shader's text, and how it is launched.
pub(super) struct Module {
    pub text: String,
    pub bindings: Vec<Binding>,
    /// The workgroups along two dimensions. There may be a few too many, which do nothing.
    pub grid: [u32; 2],
}

pub(super) fn print(shader: &Shader, limits: &wgpu::Limits) -> Module {
    let rows = shader.workgroups.div_ceil(limits.max_compute_workgroups_per_dimension as usize);
    let grid = [shader.workgroups.div_ceil(rows) as u32, rows as u32];
    let printer = Printer {
        shader,
        body: String::new(),
        is_used: vec![false; shader.parameters.len()],
        is_loose: vec![false; shader.types.len()],
        is_number: vec![false; shader.types.len()],
        has_shared_storage: false,
    };
    printer.module(grid, limits.max_storage_buffer_binding_size).expect("a string takes any text")
}

pub(super) fn name(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::I32 => "i32",
        Type::U32 => "u32",
        Type::I64 => "i64",
        Type::U64 => "u64",
        Type::F32 => "f32",
        Type::F64 => "f64",
    }
}

struct Printer<'s> {
    shader: &'s Shader,
    body: String,
    /// For each parameter, whether it is loaded or stored.
    is_used: Vec<bool>,
    /// For each value, whether it is float arithmetic that the compiler can see into.
    is_loose: Vec<bool>,
    /// For each value, whether it is a float that is known not to be NaN.
    is_number: Vec<bool>,
    /// Whether a written parameter may have been loaded or stored by now, so that barriers must order those too.
    has_shared_storage: bool,
}

impl Printer<'_> {
    fn module(mut self, grid: [u32; 2], binding_bytes: u64) -> std::result::Result<Module, std::fmt::Error> {
        let shader = self.shader;
        self.block(&shader.body, 1)?;

        let (mut text, mut bindings) = (String::new(), Vec::new());
        if shader.types.contains(&Type::F64) {
            writeln!(text, "enable wgpu_f64;")?;
        }
        for (argument, parameter) in shader.parameters.iter().enumerate().filter(|&(at, _)| self.is_used[at]) {
            arrays::declare(&mut text, &mut bindings, argument, parameter, binding_bytes)?;
        }
        for (at, &(ty, len)) in shader.shared.iter().enumerate() {
            writeln!(text, "var<workgroup> s{at}: array<{}, {}>;", name(ty), len.max(1))?;
        }
        writeln!(text, "var<private> zero: u32;")?;
        for ty in [Type::F32, Type::F64].into_iter().filter(|ty| shader.types.contains(ty)) {
            let (float, bits, twice_infinity) = (name(ty), name(ty.unsigned()), infinity(ty) << 1);
            let (word, limit) = (format!("bitcast<{bits}>(x)"), literal(ty.unsigned(), twice_infinity));
            writeln!(
                text,
                "fn from_bits_{float}(x: {bits}) -> {float} {{ return bitcast<{float}>(x + {bits}(zero)); }}"
            )?;
            writeln!(text, "fn exact_{float}(x: {float}) -> {float} {{ return from_bits_{float}({word}); }}")?;
            writeln!(text, "fn is_nan_{float}(x: {float}) -> bool {{ return ({word} << 1u) > {limit}; }}")?;
        }
        writeln!(text, "@compute @workgroup_size({})", shader.threads)?;
        writeln!(
            text,
            "fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) id: vec3<u32>) {{"
        )?;
        writeln!(text, "  zero = id.z;\n  let group = id.y * {}u + id.x;", grid[0])?;
        if grid[0] as usize * grid[1] as usize > shader.workgroups {
            writeln!(text, "  if group >= {}u {{ return; }}", shader.workgroups)?;
        }
        writeln!(text, "{}}}", self.body)?;
        Ok(Module { text, bindings, grid })
    }

    fn block(&mut self, statements: &[Statement], depth: usize) -> Result {
        statements.iter().try_for_each(|statement| self.statement(statement, depth))
    }

    fn statement(&mut self, statement: &Statement, depth: usize) -> Result {
        // In a loop, what comes after a barrier also comes before it.
        if !matches!(statement, Statement::When(..)) {
            self.has_shared_storage = self.has_shared_storage || self.touches_written(statement);
        }
        let indent = "  ".repeat(depth);
        self.body += &indent;
        match *statement {
            Statement::Let(id, ref op) => {
                let expression = self.expression(id, op);
                writeln!(self.body, "let v{} = {expression};", id.0)
            }
            Statement::Declare(id, first) => writeln!(self.body, "var v{} = v{};", id.0, first.0),
            Statement::Set(id, value) => writeln!(self.body, "v{} = v{};", id.0, value.0),
            Statement::Store(memory, position, value) => {
                let position = self.position(memory, position);
                match memory {
                    Memory::Global(at) => writeln!(self.body, "store{at}({position}, v{});", value.0),
                    Memory::Shared(at) => writeln!(self.body, "s{at}[{position}] = v{};", value.0),
                }
            }
            Statement::When(condition, ref body) => {
                writeln!(self.body, "if v{} {{", condition.0)?;
                self.block(body, depth + 1)?;
                writeln!(self.body, "{indent}}}")
            }
            Statement::For { counter: ValueId(counter), start, end, ref body } => {
                writeln!(
                    self.body,
                    "for (var v{counter} = v{}; v{counter} < v{}; v{counter} += 1) {{",
                    start.0, end.0
                )?;
                self.block(body, depth + 1)?;
                writeln!(self.body, "{indent}}}")
            }
            Statement::Repeat(ref body, again) => {
                writeln!(self.body, "loop {{")?;
                self.block(body, depth + 1)?;
                writeln!(self.body, "{indent}  if !v{} {{ break; }}\n{indent}}}", again.0)
            }
            Statement::Barrier if self.has_shared_storage => {
                writeln!(self.body, "storageBarrier(); workgroupBarrier();")
            }
            Statement::Barrier => writeln!(self.body, "workgroupBarrier();"),
        }
    }

    fn touches_written(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Let(_, Op::Load(Memory::Global(at), _)) | Statement::Store(Memory::Global(at), ..) => {
                self.shader.parameters[*at].is_written
            }
            Statement::When(_, body) | Statement::For { body, .. } | Statement::Repeat(body, _) => {
                body.iter().any(|statement| self.touches_written(statement))
            }
            _ => false,
        }
    }

    fn expression(&mut self, id: ValueId, op: &Op) -> String {
        let ty = self.ty(id);
        match *op {
            Op::Constant(bits) if ty.is_float() => {
                self.is_number[id.0] = bits & !(1 << (8 * ty.size() - 1)) <= infinity(ty);
                format!("from_bits_{}({})", name(ty), literal(ty.unsigned(), bits))
            }
            Op::Constant(bits) => literal(ty, bits),
            Op::Thread => "i32(thread)".into(),
            Op::Workgroup => "i32(group)".into(),
            Op::Unary(function, x) => {
                self.is_loose[id.0] = ty.is_float() && function != Unary::Bitcast;
                unary(function, &self.operand(x), self.ty(x), ty)
            }
            // A compiler would take `x - x` for zero, and `x / x` for one.
            Op::Binary(function @ (Binary::Sub | Binary::Div), x, y) if x == y && ty.is_float() => {
                let x = self.operand(x);
                binary(function, &x, &exact(&x, ty), ty)
            }
            Op::Binary(function, x, y) => binary(function, &self.operand(x), &self.operand(y), ty),
            Op::Compare(comparison, x, y) => self.comparison(comparison, x, y),
            Op::MulAdd(x, y, z) => {
                self.is_loose[id.0] = true;
                format!("fma(v{}, v{}, v{})", x.0, y.0, z.0)
            }
            Op::Select(condition, x, y) => {
                format!("select({}, {}, v{})", self.operand(y), self.operand(x), condition.0)
            }
            Op::Call(function, _) => unreachable!("WGSL has no accurate {function}"),
            Op::Load(memory, position) => match (memory, self.position(memory, position)) {
                (Memory::Global(at), position) => format!("load{at}({position})"),
                (Memory::Shared(at), position) => format!("s{at}[{position}]"),
            },
            Op::Get(variable) => format!("v{}", variable.0),
        }
    }

    fn comparison(&self, comparison: Comparison, x: ValueId, y: ValueId) -> String {
        let operator = match comparison {
            Comparison::Eq => "==",
            Comparison::Ne => "!=",
            Comparison::Lt => "<",
            Comparison::Le => "<=",
            Comparison::Gt => ">",
            Comparison::Ge => ">=",
        };
        let mut text = format!("({} {operator} {})", self.operand(x), self.operand(y));
        let (ty, unless) = (self.ty(x), if comparison == Comparison::Ne { "| " } else { "& !" });
        let operands = if x == y { &[x][..] } else { &[x, y] };
        for operand in operands.iter().filter(|operand| ty.is_float() && !self.is_number[operand.0]) {
            text += &format!(" {unless}is_nan_{}(v{})", name(ty), operand.0);
        }
        text
    }

    fn position(&mut self, memory: Memory, position: ValueId) -> String {
        let ty = match memory {
            Memory::Global(at) => {
                self.is_used[at] = true;
                arrays::position_type(&self.shader.parameters[at])
            }
            Memory::Shared(_) => Type::U32,
        };
        convert(&self.operand(position), self.ty(position), ty)
    }

    fn operand(&self, id: ValueId) -> String {
        let value = format!("v{}", id.0);
        if self.is_loose[id.0] { exact(&value, self.ty(id)) } else { value }
    }

    fn ty(&self, id: ValueId) -> Type {
        self.shader.types[id.0]
    }
}

fn infinity(ty: Type) -> u64 {
    if ty == Type::F32 { f32::INFINITY.to_bits().into() } else { f64::INFINITY.to_bits() }
}

fn exact(x: &str, ty: Type) -> String {
    format!("exact_{}({x})", name(ty))
}

/// A bool or an integer.
fn literal(ty: Type, bits: u64) -> String {
    match ty {
        Type::Bool => (bits != 0).to_string(),
        Type::I32 => format!("i32({})", bits as i32),
        Type::I64 => format!("bitcast<i64>({bits}lu)"),
        Type::U64 => format!("{bits}lu"),
        _ => format!("{bits}u"),
    }
}

fn convert(x: &str, from: Type, to: Type) -> String {
    if from.is_float() || to.is_float() || from == Type::Bool || from.size() == to.size() {
        return format!("{}({x})", name(to));
    }
    // Changing the width first leaves no doubt about which sign extends it.
    let resized = if from == from.signed() { to.signed() } else { to.unsigned() };
    format!("{}({}({x}))", name(to), name(resized))
}

fn unary(function: Unary, x: &str, from: Type, to: Type) -> String {
    match function {
        Unary::Bitcast => format!("bitcast<{}>({x})", name(to)),
        Unary::Convert => convert(x, from, to),
        Unary::Not if to == Type::Bool => format!("!{x}"),
        Unary::Not => format!("~{x}"),
        Unary::Sqrt => format!("sqrt({x})"),
        Unary::Floor => format!("floor({x})"),
        Unary::Ceil => format!("ceil({x})"),
        Unary::Truncate => format!("trunc({x})"),
        Unary::RoundEven => format!("round({x})"),
        Unary::Popcount => format!("countOneBits({x})"),
        Unary::LeadingZeros => format!("countLeadingZeros({x})"),
    }
}

fn binary(function: Binary, x: &str, y: &str, ty: Type) -> String {
    let operator = match function {
        Binary::Min => return format!("min({x}, {y})"),
        Binary::Max => return format!("max({x}, {y})"),
        Binary::ShiftLeft => return format!("{x} << {}", convert(y, ty, Type::U32)),
        Binary::ShiftRight => return format!("{x} >> {}", convert(y, ty, Type::U32)),
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Rem => "%",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor if ty == Type::Bool => "!=",
        Binary::Xor => "^",
    };
    let result = format!("{x} {operator} {y}");
    if ty.is_float() { exact(&result, ty) } else { result }
}
