//! How WGSL reaches a kernel's arrays: as words, through bindings of limited size.

use std::fmt::{Result, Write};

use einloom_core::DType;
use einloom_schedule::gpu::VECTOR;

use super::wgsl::name;
use crate::shader::{Parameter, Type};

/// A window on an argument. Its position in the list is its number in the shader.
pub(super) struct Binding {
    pub argument: usize,
    pub offset: u64,
    pub bytes: u64,
    pub is_written: bool,
}

/// What a shader does with an argument.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    pub loads: bool,
    pub vectors: bool,
    pub stores: bool,
}

/// The type of the positions that an array's functions take.
pub(super) fn position_type(parameter: &Parameter) -> Type {
    if u32::try_from(parameter.len).is_ok() { Type::U32 } else { Type::U64 }
}

/// Whether an array can be bound as vectors.
pub(super) fn has_vectors(&Parameter { dtype, len, is_written }: &Parameter) -> bool {
    dtype.size() == 4 && len.is_multiple_of(VECTOR) && !is_written
}

/// Binds an argument, and defines `loadN(at)`, `vectorN(at)` and `storeN(at, value)` for its elements, as far as they are used.
pub(super) fn declare(
    text: &mut String,
    bindings: &mut Vec<Binding>,
    argument: usize,
    parameter: &Parameter,
    uses: Uses,
    binding_bytes: u64,
) -> Result {
    if !uses.loads && !uses.vectors && !uses.stores {
        return Ok(());
    }
    let &Parameter { dtype, len, is_written } = parameter;
    let (element, position) = (name(Type::of(dtype)), name(position_type(parameter)));
    let (word_bytes, is_packed) = (dtype.size().max(if uses.vectors { 4 * VECTOR } else { 4 }), dtype.size() < 4);
    let word = match (is_packed, is_written) {
        (true, true) => "atomic<u32>",
        (true, false) => "u32",
        (false, _) if uses.vectors => &format!("vec{VECTOR}<{element}>"),
        (false, _) => element,
    };

    let bytes = (len.max(1) * dtype.size()).next_multiple_of(word_bytes) as u64;
    let window = if bytes <= binding_bytes { bytes } else { 1 << binding_bytes.ilog2() };
    let first = bindings.len();
    for offset in (0..bytes).step_by(window as usize) {
        let (number, access) = (bindings.len(), if is_written { "read_write" } else { "read" });
        writeln!(text, "@group(0) @binding({number}) var<storage, {access}> b{number}: array<{word}>;")?;
        bindings.push(Binding { argument, offset, bytes: window.min(bytes - offset), is_written });
    }

    // Writes the statement that `access` makes of the word that holds the element.
    let (last, per_word, words) = (bindings.len() - 1, word_bytes / dtype.size(), window / word_bytes as u64);
    let in_its_window = |text: &mut String, access: &dyn Fn(&str) -> String| {
        let index = if per_word > 1 { format!("(at >> {}u)", per_word.ilog2()) } else { "at".into() };
        if first == last {
            return writeln!(text, "  {}", access(&format!("b{first}[u32({index})]")));
        }
        writeln!(text, "  let word = u32({index} % {words});\n  switch u32({index} / {words}) {{")?;
        for number in first..=last {
            let case = if number == last { "default".into() } else { format!("case {}u", number - first) };
            writeln!(text, "    {case}: {{ {} }}", access(&format!("b{number}[word]")))?;
        }
        writeln!(text, "  }}")
    };
    let width = 8 * dtype.size();
    let shift =
        if is_packed { format!("  let shift = u32(at & {}) * {width}u;\n", per_word - 1) } else { String::new() };

    if uses.loads {
        write!(text, "fn load{argument}(at: {position}) -> {element} {{\n{shift}")?;
        in_its_window(text, &|word| {
            let word = if is_packed && is_written { &format!("atomicLoad(&{word})") } else { word };
            match dtype {
                _ if uses.vectors => format!("return {word}[u32(at % {VECTOR})];"),
                _ if !is_packed => format!("return {word};"),
                DType::Bool => format!("return (({word} >> shift) & 255u) != 0u;"),
                _ => format!("return bitcast<{element}>(({word} >> shift) << {0}u) >> {0}u;", 32 - width),
            }
        })?;
        writeln!(text, "}}")?;
    }
    if uses.vectors {
        writeln!(text, "fn vector{argument}(at: {position}) -> {word} {{")?;
        in_its_window(text, &|word| format!("return {word};"))?;
        writeln!(text, "}}")?;
    }
    if uses.stores {
        write!(text, "fn store{argument}(at: {position}, value: {element}) {{\n{shift}")?;
        if is_packed {
            writeln!(text, "  let mask = {}u << shift;\n  let bits = (u32(value) << shift) & mask;", (1 << width) - 1)?;
            // Other threads store the word's other elements meanwhile, and may store the same value in this one.
            in_its_window(text, &|word| format!("atomicAnd(&{word}, bits | ~mask); atomicOr(&{word}, bits);"))?;
        } else {
            in_its_window(text, &|word| format!("{word} = value;"))?;
        }
        writeln!(text, "}}")?;
    }
    Ok(())
}
