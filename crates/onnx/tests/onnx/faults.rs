use std::fs;
use std::path::Path;

use einloom::prelude::*;
use einloom::{ErrorKind, catch_misuse};
use einloom_onnx::{Model, Session};

use crate::building::{Message, floats, graph, header, node};

fn refusal(file: Message) -> String {
    Model::from_bytes(&file.0).unwrap_err().to_string()
}

#[test]
fn an_unknown_op_is_named_with_its_node_before_any_weight_is_read() {
    let broken = header("w", &Tensor::from([1_f32])).bytes(9, [0]);
    let file = graph("x", [node("y = Levitate x w").named("third")], "y").bytes(5, broken).file();
    assert_eq!(refusal(file), "node `third` (Levitate): the op Levitate of ai.onnx is not supported");
}

#[test]
fn a_graph_that_makes_no_sense_is_refused() {
    for (lines, cause) in [
        (["y = Neg z", "w = Neg x"], "node `y` (Neg): nothing defines `z`"),
        (["y = Neg x", "y = Abs x"], "node `y` (Abs): `y` is defined twice"),
        (["y = Neg z", "z = Neg y"], "node `` (Neg) reads its own result"),
    ] {
        assert_eq!(refusal(graph("x", lines.map(node), "y").file()), cause);
    }
}

#[test]
fn an_op_that_fails_names_its_node() {
    let session = Session::new(&graph("x", [node("y = MatMul x x").named("square")], "y").model());
    let error = session.run(&[Tensor::zeros([2, 3], DType::F32)]).unwrap_err().to_string();
    assert!(error.starts_with("node `square` (MatMul): matmul: cannot contract (2, 3) with (2, 3)"), "{error}");
    assert_eq!(session.run(&[]).unwrap_err().to_string(), "0 inputs were given: the model takes `x`: ?(...)");
}

fn small_network() -> Vec<u8> {
    let nodes = [
        node("p = Gemm x w b").with_integer("transB", 1),
        node("s = Softmax p").with_integer("axis", 1),
        node("c = Slice s from to"),
        node("y, at = TopK c to"),
    ];
    let graph = graph("x", nodes, "y at").with_tensor("w", [[1_f32, 2.], [3., 4.]]).with_tensor("b", [1_f32, 2.]);
    graph.with_tensor("from", [0_i64]).with_tensor("to", [1_i64]).file().0
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_refused() {
    let whole = small_network();
    Model::from_bytes(&whole).unwrap();
    for length in 0..whole.len() {
        let error = Model::from_bytes(&whole[..length]).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains("cut off"), "{length}: {error}");
    }
}

#[test]
fn no_damaged_byte_makes_anything_panic() {
    let (whole, x) = (small_network(), [Tensor::from([[1_f32, 2.]])]);
    let (mut refused, mut ran) = (0, 0);
    for (position, flipped) in (0..whole.len()).flat_map(|position| [1, 0x10, 0xff].map(|bits| (position, bits))) {
        let mut damaged = whole.clone();
        damaged[position] ^= flipped;
        match Model::from_bytes(&damaged).and_then(|model| catch_misuse(|| model.forward(&x))) {
            Ok(_) => ran += 1,
            Err(_) => refused += 1,
        }
    }
    assert!(refused > whole.len() && ran > 0, "{refused} were refused, and {ran} ran");
}

#[test]
fn a_tensor_is_refused_before_its_stated_size_is_allocated() {
    let vast = header("w", &Tensor::zeros([1 << 20, 1 << 20], DType::F32)).bytes(9, [0; 4]);
    let cause = refusal(graph("", [], "w").bytes(5, vast).file());
    assert_eq!(cause, "the tensor `w`: f32(1048576, 1048576) needs 4398046511104 bytes, but it has 4");
}

/// A file in which each of so many functions calls the next so many times.
fn nested_functions(depth: usize, calls: usize) -> Message {
    let call = |level: usize, step: usize| {
        let op = if level == depth { "Neg".into() } else { format!("F{level}") };
        node(&format!("v{} = {op} v{step}", step + 1))
    };
    let function = |level: usize| {
        let signature = Message::default().bytes(1, format!("F{level}")).bytes(4, "v0").bytes(5, format!("v{calls}"));
        signature.each(7, (0..calls).map(|step| call(level + 1, step))).bytes(9, Message::default().number(2, 21))
    };
    graph("v0", [call(0, 0)], "v1").file().each(25, (0..depth).map(function))
}

#[test]
fn functions_are_written_out_within_limits() {
    let model = Model::from_bytes(&nested_functions(3, 3).0).unwrap();
    assert_eq!(floats(&model.forward(&[[2_f32].into()])[0]), [-2.]);
    assert!(refusal(nested_functions(30, 1)).ends_with("functions and graphs nest more than 24 deep"));
    assert!(refusal(nested_functions(20, 10)).ends_with("the model has more than 1048576 nodes"));
}

/// Loads a model in `folder` whose weight of two floats lies at `location`, from the fifth byte.
fn with_external(folder: &Path, location: &str) -> einloom::Result<Model> {
    let entries =
        [("location", location), ("offset", "4")].map(|(key, it)| Message::default().bytes(1, key).bytes(2, it));
    let weight = header("w", &Tensor::from([0_f32; 2])).each(13, entries).number(14, 1);
    fs::write(folder.join("model.onnx"), graph("", [], "w").bytes(5, weight).file()).unwrap();
    Model::load(folder.join("model.onnx"))
}

#[test]
fn external_data_is_read_only_from_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("outside"));
    let data = [0_f32, 1., 2.].map(f32::to_le_bytes).concat();
    fs::create_dir_all(folder.join("inner")).unwrap();
    [&outside, &folder.join("inner/data")].iter().for_each(|path| fs::write(path, &data).unwrap());
    fs::write(folder.join("short"), &data[..11]).unwrap();
    assert_eq!(floats(&with_external(&folder, "inner/data").unwrap().weights()["w"]), [1., 2.]);

    let mut cases = vec![
        ("../outside", "lies outside the model's folder"),
        (outside.to_str().unwrap(), "lies outside the model's folder"),
        ("short", "`short` is cut off: it has 11 bytes, and 8 are needed from 4"),
        ("inner", "is not a regular file"),
        ("absent", "cannot read its external data, `absent`"),
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
        cases.push(("link", "lies outside the model's folder"));
    }
    for (location, cause) in cases {
        let error = with_external(&folder, location).unwrap_err().to_string();
        assert!(error.contains("model.onnx: the tensor `w`: ") && error.contains(cause), "{error}");
    }
    let error = Model::from_bytes(&fs::read(folder.join("model.onnx")).unwrap()).unwrap_err();
    assert!(error.to_string().ends_with("so the model must be loaded by its path"), "{error}");
}

#[cfg(unix)]
#[test]
fn a_model_and_its_data_may_both_be_links_as_in_the_hubs_cache() {
    let root = tempfile::tempdir().unwrap();
    let [blobs, snapshot] = ["blobs", "snapshot"].map(|name| root.path().join(name));
    [&blobs, &snapshot].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    fs::write(blobs.join("a"), [0_f32, 1., 2.].map(f32::to_le_bytes).concat()).unwrap();
    std::os::unix::fs::symlink("../blobs/a", snapshot.join("data")).unwrap();
    std::os::unix::fs::symlink("../blobs/b", snapshot.join("model.onnx")).unwrap();
    assert_eq!(floats(&with_external(&snapshot, "data").unwrap().weights()["w"]), [1., 2.]);
}

#[test]
fn a_huge_window_costs_nothing() {
    let x = [Tensor::from([[[1_f32], [2.]]])];
    let across_channels = node("y = LRN x").with_integer("size", u32::MAX.into());
    assert_eq!(graph("x", [across_channels], "y").model().forward(&x)[0].to_f32_vec().unwrap(), [1., 2.]);
    let pool = node("y = AveragePool x").with_integer("kernel_shape", 1 << 30);
    let error = graph("x", [pool], "y").model().call(&x, &Key::new(0)).unwrap_err();
    assert!(error.to_string().contains("a window of [1073741824] is too large"), "{error}");
}
