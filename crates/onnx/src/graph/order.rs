//! Puts nodes after those that they read. The format asks for that order, but tools that edit graphs often break it.

use einloom::Result;
use rustc_hash::FxHashMap;

use crate::fault::malformed;
use crate::file::schema::NodeProto;

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unseen,
    Waiting,
    Placed,
}

/// The nodes in their own order, as far as that allows.
pub(super) fn sorted(nodes: &[NodeProto]) -> Result<Vec<&NodeProto>> {
    let mut producers = FxHashMap::default();
    for (position, node) in nodes.iter().enumerate() {
        producers.extend(node.output.iter().filter(|name| !name.is_empty()).map(|name| (name.as_str(), position)));
    }
    let (mut progress, mut sorted) = (vec![Progress::Unseen; nodes.len()], Vec::with_capacity(nodes.len()));
    let mut stack = Vec::from_iter((0..nodes.len()).rev().map(|position| (position, false)));
    while let Some((position, is_ready)) = stack.pop() {
        let node = &nodes[position];
        if is_ready {
            progress[position] = Progress::Placed;
            sorted.push(node);
        } else if progress[position] == Progress::Waiting {
            return Err(malformed(format_args!("node `{}` ({}) reads its own result", node.name, node.op_type)));
        } else if progress[position] == Progress::Unseen {
            progress[position] = Progress::Waiting;
            stack.push((position, true));
            stack.extend(names_read(node).iter().filter_map(|name| Some((*producers.get(name)?, false))));
        }
    }
    Ok(sorted)
}

/// Its inputs, and the names that its graphs take from outside.
fn names_read(node: &NodeProto) -> Vec<&str> {
    let mut names = Vec::from_iter(node.input.iter().map(String::as_str));
    for graph in node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()) {
        let given = graph.input.iter().map(|it| &it.name).chain(graph.initializer.iter().map(|it| &it.name));
        let own = given.chain(graph.node.iter().flat_map(|node| &node.output)).map(String::as_str);
        let own = rustc_hash::FxHashSet::from_iter(own);
        let read = graph.node.iter().flat_map(names_read).chain(graph.output.iter().map(|it| it.name.as_str()));
        names.extend(read.filter(|name| !own.contains(name)));
    }
    names
}
