//! Writes small ONNX files.

use einloom::{DType, Tensor, compilations};
use einloom_onnx::Model;
use prost::encoding::encode_varint;

/// A message, as its bytes.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn number(mut self, tag: u64, number: i64) -> Message {
        encode_varint(tag << 3, &mut self.0);
        encode_varint(number as u64, &mut self.0);
        self
    }

    pub fn bytes(mut self, tag: u64, bytes: impl AsRef<[u8]>) -> Message {
        encode_varint(tag << 3 | 2, &mut self.0);
        encode_varint(bytes.as_ref().len() as u64, &mut self.0);
        self.0.extend(bytes.as_ref());
        self
    }

    pub fn each(self, tag: u64, items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Message {
        items.into_iter().fold(self, |message, item| message.bytes(tag, item))
    }

    /// A node with one more attribute.
    pub fn with_integer(self, name: &str, value: i64) -> Message {
        self.bytes(5, Message::default().bytes(1, name).number(20, 2).number(3, value))
    }

    pub fn with_graph(self, name: &str, graph: Message) -> Message {
        self.bytes(5, Message::default().bytes(1, name).number(20, 5).bytes(6, graph))
    }

    pub fn named(self, name: &str) -> Message {
        self.bytes(3, name)
    }

    /// A graph with one more initialiser.
    pub fn with_tensor(self, name: &str, tensor: impl Into<Tensor>) -> Message {
        let tensor = tensor.into().contiguous().unwrap();
        self.bytes(5, header(name, &tensor).bytes(9, tensor.raw_storage().unwrap()))
    }

    /// A graph as a file.
    pub fn file(self) -> Message {
        Message::default().number(1, 10).bytes(7, self).bytes(8, Message::default().number(2, 21))
    }

    pub fn model(self) -> Model {
        Model::from_bytes(&self.file().0).unwrap()
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The message of a tensor, without its elements.
pub fn header(name: &str, like: &Tensor) -> Message {
    let code = [(DType::F32, 1), (DType::I64, 7), (DType::Bool, 9)].iter().find(|it| it.0 == like.dtype()).unwrap().1;
    let extents = like.shape().iter().fold(Message::default(), |message, &extent| message.number(1, extent as i64));
    extents.number(2, code).bytes(8, name)
}

/// A node from a line such as `y, z = Op x w`. A `_` is an input that is left out.
pub fn node(line: &str) -> Message {
    let (outputs, rest) = line.split_once(" = ").unwrap();
    let mut words = rest.split(' ').map(|word| if word == "_" { "" } else { word });
    Message::default().bytes(4, words.next().unwrap()).each(1, words).each(2, outputs.split(", "))
}

/// A graph whose inputs and outputs have these names, and no stated types.
pub fn graph(inputs: &str, nodes: impl IntoIterator<Item = Message>, outputs: &str) -> Message {
    let ports = |names: &str| Vec::from_iter(names.split_whitespace().map(|name| Message::default().bytes(1, name)));
    Message::default().each(1, nodes).each(11, ports(inputs)).each(12, ports(outputs))
}

pub fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.to_f32_vec().unwrap()
}

pub fn compilations_of(work: impl FnOnce()) -> u64 {
    let before = compilations();
    work();
    compilations() - before
}
