//! What WGSL allows a GPU to do with floats, and hardware does, though Mesa's software driver does not.
//!
//! With `EINLOOM_TEST_LOOSE=1`, every shader is rewritten to take that latitude in `f32`.

use std::sync::Arc;

use einloom_core::{DType, Scalar};
use einloom_gpu::shader::{Binary, Floats, Op, Shader, Statement, Type, Unary, ValueId};
use einloom_gpu::{Buffer, Code, Command, Description, Driver, GpuError};
use einloom_graph::Comparison;

use crate::driver;

/// The error that WGSL allows a quotient, in ULP.
pub const QUOTIENT: f64 = 2.5;
/// And a square root, which is one over an inverse root that may be off by 2.
pub const ROOT: f64 = QUOTIENT + 2.0;

/// Whether the device at hand is given any latitude.
pub fn is_loose() -> bool {
    driver().description().floats == Floats::Loose && !driver().description().is_software
}

/// The least normal number of the type that a float dtype is computed in.
pub fn least_normal(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}

/// Whether the device may take this for zero.
pub fn may_vanish(x: Scalar) -> bool {
    is_loose() && x.dtype().is_float() && x.to_f64() != 0.0 && x.to_f64().abs() < least_normal(x.dtype())
}

/// Whether the device may give `given` for an op that it may get so many ULP wrong, and whose rounded result is `due`.
pub fn allows(ulps: f64, given: Scalar, due: Scalar) -> bool {
    is_loose() && due.dtype().is_float() && given.bits().abs_diff(due.bits()) as f64 <= ulps + 0.5
}

/// A driver, made loose if the setting says so.
pub fn as_set(driver: Arc<dyn Driver>) -> Arc<dyn Driver> {
    if std::env::var_os("EINLOOM_TEST_LOOSE").is_none() {
        return driver;
    }
    let description = Description { floats: Floats::Loose, is_software: false, ..driver.description().clone() };
    Arc::new(Loose { driver, description })
}

struct Loose {
    driver: Arc<dyn Driver>,
    description: Description,
}

impl Driver for Loose {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>, GpuError> {
        self.driver.allocate(bytes)
    }

    fn write(&self, buffer: &dyn Buffer, bytes: &[u8]) -> Result<(), GpuError> {
        self.driver.write(buffer, bytes)
    }

    fn read(&self, buffer: &dyn Buffer, bytes: &mut [u8]) -> Result<(), GpuError> {
        self.driver.read(buffer, bytes)
    }

    fn source(&self, shader: &Shader) -> String {
        self.driver.source(shader)
    }

    fn compile(&self, shader: &Shader) -> Result<Arc<dyn Code>, GpuError> {
        let mut shader = shader.clone();
        loosen(&mut shader.body, &mut shader.types);
        self.driver.compile(&shader)
    }

    fn submit(&self, commands: &[Command]) -> Result<(), GpuError> {
        self.driver.submit(commands)
    }

    fn finish(&self) -> Result<(), GpuError> {
        self.driver.finish()
    }
}

/// Has arithmetic take and give zero for subnormals, and its quotients and roots fall two ULP short.
fn loosen(statements: &mut Vec<Statement>, types: &mut Vec<Type>) {
    let mut block = Block { statements: Vec::new(), types };
    for mut statement in statements.drain(..) {
        match &mut statement {
            Statement::Let(id, op) => block.loosen(op, block.types[id.0]),
            Statement::When(_, body) | Statement::For { body, .. } | Statement::Repeat(body, _) => {
                loosen(body, block.types)
            }
            _ => {}
        }
        block.statements.push(statement);
    }
    *statements = block.statements;
}

struct Block<'a> {
    statements: Vec<Statement>,
    types: &'a mut Vec<Type>,
}

impl Block<'_> {
    fn loosen(&mut self, op: &mut Op, ty: Type) {
        let shortfall = if matches!(op, Op::Binary(Binary::Div, ..) | Op::Unary(Unary::Sqrt, _)) { 2 } else { 0 };
        let operands = match op {
            Op::Unary(Unary::Bitcast, _) => return,
            Op::Unary(_, x) => vec![x],
            Op::Binary(_, x, y) | Op::Compare(_, x, y) => vec![x, y],
            Op::MulAdd(x, y, z) => vec![x, y, z],
            _ => return,
        };
        for operand in operands {
            if self.types[operand.0] == Type::F32 {
                let flushed = self.lessened(*operand, 0);
                *operand = self.define(flushed, Type::F32);
            }
        }
        if ty == Type::F32 {
            let result = self.define(op.clone(), ty);
            *op = self.lessened(result, shortfall);
        }
    }

    /// `x`, nearer to zero by so many ULP if it is normal, and zero if it is subnormal.
    fn lessened(&mut self, x: ValueId, ulps: u64) -> Op {
        let [zero, ulps, top, exponents] =
            [0, ulps, 1 << 31, 0xff << 23].map(|it| self.define(Op::Constant(it), Type::U32));
        let bits = self.define(Op::Unary(Unary::Bitcast, x), Type::U32);
        let [sign, exponent, less] = [(Binary::And, top), (Binary::And, exponents), (Binary::Sub, ulps)]
            .map(|(function, y)| self.define(Op::Binary(function, bits, y), Type::U32));
        let result = [(exponents, bits), (zero, sign)].into_iter().fold(less, |otherwise, (special, then)| {
            let is_special = self.define(Op::Compare(Comparison::Eq, exponent, special), Type::Bool);
            self.define(Op::Select(is_special, then, otherwise), Type::U32)
        });
        Op::Unary(Unary::Bitcast, result)
    }

    fn define(&mut self, op: Op, ty: Type) -> ValueId {
        self.types.push(ty);
        self.statements.push(Statement::Let(ValueId(self.types.len() - 1), op));
        ValueId(self.types.len() - 1)
    }
}
