//! Values as 32-bit words, in which form threads pass them to each other.

use super::{Op, Type, Value};

impl<'b> Value<'b> {
    /// Its bits as one `U32` or two, the low one first.
    pub fn words(self) -> Vec<Value<'b>> {
        match self.ty() {
            Type::Bool => vec![self.select(self.builder.bits(Type::U32, 1), 0)],
            ty if ty.size() == 4 => vec![self.to_bits()],
            _ => Vec::from_iter([0, 32].map(|shift| (self.to_bits() >> shift).convert(Type::U32))),
        }
    }

    /// The value whose [`words`](Self::words) `word` gives, by their positions.
    pub fn from_words(ty: Type, word: impl Fn(usize) -> Value<'b>) -> Value<'b> {
        match ty {
            Type::Bool => word(0).ne(0),
            _ if ty.size() == 4 => word(0).bitcast(ty),
            _ => (word(0).convert(Type::U64) | word(1).convert(Type::U64) << 32).bitcast(ty),
        }
    }

    /// See [`Op::Shuffle`]. This takes any type.
    pub fn shuffle(self, mask: usize) -> Value<'b> {
        let words = self.words();
        Value::from_words(self.ty(), |part| self.builder.pure(Op::Shuffle(words[part].id, mask), Type::U32))
    }
}
