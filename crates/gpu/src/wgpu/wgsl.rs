//! Prints a shader as WGSL.
//!
//! WGSL lets a compiler fuse and reorder float arithmetic, and assume that nothing is NaN or infinite. So floats are
//! *hidden* from it as they are made, by adding to their bits a zero that is only known at run time, and comparisons look
//! for NaN in the bits.

use std::fmt::{Result, Write};

use einloom_graph::Comparison;
use einloom_schedule::gpu::VECTOR;
use rustc_hash::FxHashSet;

use super::arrays::{self, Binding, Uses};
use crate::shader::{Binary, Memory, Op, Shader, Statement, Type, Unary, ValueId};

const MAIN: &str = "fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {\n";
/// WGSL does not say which threads share a subgroup, so they take their positions from it.
const MAIN_BY_SUBGROUPS: &str = "fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32, @builtin(subgroup_invocation_id) member: u32) {
  let thread = subgroup * size + member;
";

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
        uses: vec![Uses::default(); shader.parameters.len()],
        definitions: vec![None; shader.types.len()],
        loaded: FxHashSet::default(),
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
    /// What has been done with each parameter.
    uses: Vec<Uses>,
    /// The op of each value that has been printed.
    definitions: Vec<Option<&'s Op>>,
    /// The values that come straight from memory.
    loaded: FxHashSet<ValueId>,
    /// Whether a written parameter may have been loaded or stored by now, so that barriers must order those too.
    has_shared_storage: bool,
}

impl<'s> Printer<'s> {
    fn module(mut self, grid: [u32; 2], binding_bytes: u64) -> std::result::Result<Module, std::fmt::Error> {
        let shader = self.shader;
        self.block(&shader.body, 1)?;

        let (mut text, mut bindings) = (String::new(), Vec::new());
        if shader.types.contains(&Type::F64) {
            writeln!(text, "enable wgpu_f64;")?;
        }
        for (argument, (parameter, &uses)) in shader.parameters.iter().zip(&self.uses).enumerate() {
            arrays::declare(&mut text, &mut bindings, argument, parameter, uses, binding_bytes)?;
        }
        for (at, &(ty, len)) in shader.shared.iter().enumerate() {
            writeln!(text, "var<workgroup> s{at}: array<{}, {}>;", name(ty), len.max(1))?;
        }
        writeln!(text, "@compute @workgroup_size({})", shader.threads)?;
        let shuffles = self.definitions.iter().any(|op| matches!(op, Some(Op::Shuffle(..))));
        text += if shuffles { MAIN_BY_SUBGROUPS } else { MAIN };
        writeln!(text, "  let zero = id.z;\n  let group = id.y * {}u + id.x;", grid[0])?;
        if grid[0] as usize * grid[1] as usize > shader.workgroups {
            writeln!(text, "  if group >= {}u {{ return; }}", shader.workgroups)?;
        }
        writeln!(text, "{}}}", self.body)?;
        Ok(Module { text, bindings, grid })
    }

    fn block(&mut self, statements: &'s [Statement], depth: usize) -> Result {
        statements.iter().try_for_each(|statement| self.statement(statement, depth))
    }

    fn statement(&mut self, statement: &'s Statement, depth: usize) -> Result {
        // In a loop, what comes after a barrier also comes before it.
        if !matches!(statement, Statement::When(..)) {
            self.has_shared_storage = self.has_shared_storage || self.touches_written(statement);
        }
        let indent = "  ".repeat(depth);
        self.body += &indent;
        match *statement {
            Statement::Let(id, ref op) => {
                let expression = self.expression(self.ty(id), op);
                self.definitions[id.0] = Some(op);
                self.loaded.extend(matches!(op, Op::Load(..)).then_some(id));
                writeln!(self.body, "let v{} = {expression};", id.0)
            }
            Statement::LoadVector(ids, memory, position) => {
                self.loaded.extend(ids);
                let (vector, first) = (self.vector(memory, position), ids[0].0);
                let values = ids.iter().enumerate().map(|(at, id)| format!(" let v{} = v{first}s[{at}];", id.0));
                writeln!(self.body, "let v{first}s = {vector};{}", String::from_iter(values))
            }
            Statement::Declare(id, first) => writeln!(self.body, "var v{} = v{};", id.0, first.0),
            Statement::Set(id, value) => writeln!(self.body, "v{} = v{};", id.0, value.0),
            Statement::Store(memory, position, value) => {
                let position = self.position(memory, position);
                match memory {
                    Memory::Global(at) => {
                        self.uses[at].stores = true;
                        writeln!(self.body, "store{at}({position}, v{});", value.0)
                    }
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
            // Mesa 22 runs a loop's body again for threads that have left at its end, so they leave at its start.
            Statement::Repeat(ref body, ValueId(again)) => {
                writeln!(self.body, "for (var again = zero == 0u; again;) {{")?;
                self.block(body, depth + 1)?;
                writeln!(self.body, "{indent}  again = v{again};\n{indent}}}")
            }
            Statement::Barrier if self.has_shared_storage => {
                writeln!(self.body, "storageBarrier(); workgroupBarrier();")
            }
            Statement::Barrier => writeln!(self.body, "workgroupBarrier();"),
        }
    }

    fn touches_written(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Let(_, Op::Load(Memory::Global(at), _))
            | Statement::LoadVector(_, Memory::Global(at), _)
            | Statement::Store(Memory::Global(at), ..) => self.shader.parameters[*at].is_written,
            Statement::When(_, body) | Statement::For { body, .. } | Statement::Repeat(body, _) => {
                body.iter().any(|statement| self.touches_written(statement))
            }
            _ => false,
        }
    }

    fn expression(&mut self, ty: Type, op: &Op) -> String {
        match *op {
            Op::Constant(bits) if ty.is_float() => from_bits(&literal(ty.unsigned(), bits), ty),
            Op::Constant(bits) => literal(ty, bits),
            Op::Thread => "i32(thread)".into(),
            Op::Workgroup => "i32(group)".into(),
            // No compiler knows what memory holds, and contractions load their factors this way.
            Op::Unary(Unary::Bitcast, x) if ty.is_float() && !self.loaded.contains(&x) => {
                from_bits(&convert(&self.operand(x), self.ty(x), ty.unsigned()), ty)
            }
            Op::Unary(Unary::Bitcast, x) => unary(Unary::Bitcast, &format!("v{}", x.0), self.ty(x), ty),
            // Mesa 22 gets some comparisons of a widened integer with a constant wrong.
            Op::Unary(Unary::Convert, x) if !ty.is_float() && ty.size() > self.ty(x).size() => {
                format!("{} + {}(zero)", convert(&self.operand(x), self.ty(x), ty), name(ty))
            }
            Op::Unary(function, x) => hidden(&unary(function, &self.operand(x), self.ty(x), ty), ty),
            // A compiler that finds two operands equal takes their difference for zero, and their quotient for one.
            Op::Binary(function @ (Binary::Sub | Binary::Div), x, y) if ty.is_float() && !self.is_number(y) => {
                let (float, bits) = (name(ty), name(ty.unsigned()));
                let y = format!("bitcast<{float}>(bitcast<{bits}>(v{}) ^ {bits}(zero))", y.0);
                hidden(&binary(function, &self.operand(x), &y, ty), ty)
            }
            Op::Binary(function, x, y) => hidden(&binary(function, &self.operand(x), &self.operand(y), ty), ty),
            Op::Compare(comparison, x, y) => self.comparison(comparison, x, y),
            Op::MulAdd(x, y, z) => format!("fma({}, {}, v{})", self.operand(x), self.operand(y), z.0),
            Op::Select(condition, x, y) => {
                format!("select({}, {}, v{})", self.operand(y), self.operand(x), condition.0)
            }
            Op::Shuffle(x, mask) => format!("subgroupShuffleXor(v{}, {mask}u)", x.0),
            Op::Load(memory, position) => self.load(memory, &self.position(memory, position)),
            Op::Get(variable) => format!("v{}", variable.0),
        }
    }

    fn load(&mut self, memory: Memory, position: &str) -> String {
        match memory {
            Memory::Global(at) => {
                self.uses[at].loads = true;
                format!("load{at}({position})")
            }
            Memory::Shared(at) => format!("s{at}[{position}]"),
        }
    }

    /// A store to part of a vector may disturb the rest, so what is written is loaded in pieces, which a driver may join.
    fn vector(&mut self, memory: Memory, position: ValueId) -> String {
        let position = self.position(memory, position);
        match memory {
            Memory::Global(at) if arrays::has_vectors(&self.shader.parameters[at]) => {
                self.uses[at].vectors = true;
                format!("vector{at}({position})")
            }
            _ => {
                let pieces = (0..VECTOR).map(|step| self.load(memory, &format!("{position} + {step}")));
                format!("vec{VECTOR}({})", Vec::from_iter(pieces).join(", "))
            }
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
        for operand in operands.iter().filter(|&&operand| ty.is_float() && !self.is_number(operand)) {
            let (bits, limit) = (name(ty.unsigned()), literal(ty.unsigned(), infinity(ty) << 1));
            text += &format!(" {unless}((bitcast<{bits}>(v{}) << 1u) > {limit})", operand.0);
        }
        text
    }

    fn position(&self, memory: Memory, position: ValueId) -> String {
        let ty = match memory {
            Memory::Global(at) => arrays::position_type(&self.shader.parameters[at]),
            Memory::Shared(_) => Type::U32,
        };
        convert(&self.operand(position), self.ty(position), ty)
    }

    /// Whether a float is a constant, and not NaN.
    fn is_number(&self, id: ValueId) -> bool {
        let (ty, definition) = (self.ty(id), self.definitions[id.0]);
        matches!(definition, Some(Op::Constant(bits)) if bits & !(1 << (8 * ty.size() - 1)) <= infinity(ty))
    }

    /// A multiply-add is hidden only where it is used, so that the chains of contractions cost nothing more.
    fn operand(&self, id: ValueId) -> String {
        let value = format!("v{}", id.0);
        if matches!(self.definitions[id.0], Some(Op::MulAdd(..))) { hidden(&value, self.ty(id)) } else { value }
    }

    fn ty(&self, id: ValueId) -> Type {
        self.shader.types[id.0]
    }
}

fn infinity(ty: Type) -> u64 {
    if ty == Type::F32 { f32::INFINITY.to_bits().into() } else { f64::INFINITY.to_bits() }
}

/// `x`, which is hidden if it is a float.
fn hidden(x: &str, ty: Type) -> String {
    if ty.is_float() { from_bits(&format!("bitcast<{}>({x})", name(ty.unsigned())), ty) } else { x.into() }
}

/// The hidden float with these bits.
fn from_bits(bits: &str, ty: Type) -> String {
    format!("bitcast<{}>({bits} + {}(zero))", name(ty), name(ty.unsigned()))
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
    if from == to {
        return x.into();
    }
    if from.is_float() || to.is_float() || from == Type::Bool || from.size() == to.size() {
        return format!("{}({x})", name(to));
    }
    // Changing the width first leaves no doubt about which sign extends it.
    let resized = if from == from.signed() { to.signed() } else { to.unsigned() };
    convert(&format!("{}({x})", name(resized)), resized, to)
}

fn unary(function: Unary, x: &str, from: Type, to: Type) -> String {
    match function {
        Unary::Bitcast => format!("bitcast<{}>({x})", name(to)),
        Unary::Convert => convert(x, from, to),
        Unary::FromHalf | Unary::ToHalf => unreachable!("WGSL's own may round either way, and lose subnormals"),
        Unary::Not if to == Type::Bool => format!("!{x}"),
        Unary::Not => format!("~{x}"),
        Unary::Sqrt => format!("sqrt({x})"),
        Unary::Floor => format!("floor({x})"),
        Unary::Ceil => format!("ceil({x})"),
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
    format!("{x} {operator} {y}")
}
