//! Diffusion, against what `scripts/diffusion_cases.py` recorded from `diffusers`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;

use einloom::data::read_image;
use einloom::prelude::*;
use einloom_models::ErrorKind::{Format, Input, Unsupported};
use einloom_models::{Diffuser, LatentDecoder, NoiseSchedule, Sampler, SanaTransformer, UNet, Wish, save_grid};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::case::{Case, array, assert_matches, assert_refused, distance, fact};

const SANAS: [&str; 3] = ["sana", "sana-sprint", "sana-video"];
const SCHEDULER: &str = "scheduler/scheduler_config.json";

/// The wish of a recorded drawing, with its noise.
fn wish(pipeline: &str, recorded: &Value) -> Wish {
    let noise = array(&format!("{pipeline}.noise"));
    let wish = Wish::new().count(noise.size(1)).noise(noise.unstack(0));
    recorded.as_object().unwrap().iter().fold(wish, |wish, (key, value)| {
        let (text, size) = (value.as_str(), |key: &str| recorded[key].as_u64().unwrap() as usize);
        match key.as_str() {
            "prompt" => wish.prompt(text.unwrap()),
            "negative_prompt" => wish.negative_prompt(text.unwrap()),
            "instruction" => wish.instruction(text.unwrap()),
            "guidance" => wish.guidance(value.as_f64().unwrap()),
            "steps" => wish.steps(size(key)),
            "frames" => wish.frames(size(key)),
            "height" | "width" => wish.size(size("height"), size("width")),
            _ => panic!("a wish has no {key}"),
        }
    })
}

fn assert_draws_as_diffusers(pipeline: &str) {
    let mut drawings: BTreeMap<String, Value> = fact("drawings");
    drawings.retain(|name, _| name.starts_with(&format!("{pipeline}.")));
    assert!(!drawings.is_empty());
    for (name, drawing) in drawings {
        let files = drawing["files"].as_object().unwrap();
        let case = files.iter().fold(Case::new(pipeline), |case, (file, text)| case.with_text(file, &text.to_string()));
        let drawn = Diffuser::load(&case.source()).unwrap().draw(&wish(pipeline, &drawing["wish"])).unwrap();
        let distance = distance(&drawn, &array(&format!("{name}.drawn")));
        assert!(distance < 2e-5, "{name} is {distance} away");
    }
}

#[test]
fn a_u_net_has_the_values_and_gradients_of_diffusers() {
    let (x, times) = (array("ddpm.noise").index(0), array("ddpm.times"));
    let early = Case::new("ddpm").with("unet/config.json", fact("ddpm.early"));
    for (name, case) in [("ddpm.unet", Case::new("ddpm")), ("ddpm.early", early)] {
        assert_matches(name, &UNet::load(&case.source()).unwrap(), |unet| unet.forward(&x, &times));
    }
}

#[test]
fn each_transformer_has_the_values_and_gradients_of_diffusers() {
    for name in SANAS {
        let [noise, times, caption, mask] =
            ["noise", "times", "caption", "mask"].map(|it| array(&format!("{name}.{it}")));
        let model = SanaTransformer::load(&Case::new(name).source()).unwrap();
        let forward = |model: &SanaTransformer| model.forward(&noise.index(0), &times, &caption, &mask, 4.5);
        assert_matches(&format!("{name}.transformer"), &model, forward);
    }
}

#[test]
fn each_decoder_has_the_values_and_gradients_of_diffusers() {
    for name in SANAS {
        let latents = array(&format!("{name}.noise")).index(0);
        let latents = if name == "sana-video" { latents.narrow(3, 0, 2).narrow(4, 0, 3) } else { latents };
        let model = LatentDecoder::load(&Case::new(name).source()).unwrap();
        assert_matches(&format!("{name}.decoder"), &model, |model| model.forward(&latents));
    }
}

#[test]
fn ddpm_and_ddim_draw_what_diffusers_does() {
    assert_draws_as_diffusers("ddpm");
}

#[test]
fn sana_draws_what_diffusers_does() {
    assert_draws_as_diffusers("sana");
}

#[test]
fn sana_sprint_draws_what_diffusers_does() {
    assert_draws_as_diffusers("sana-sprint");
}

#[test]
fn sana_video_draws_what_diffusers_does() {
    assert_draws_as_diffusers("sana-video");
}

#[test]
fn the_first_pipelines_load_from_one_folder_with_their_old_names() {
    let case = Case::new("ddpm");
    let mut weights = einloom::io::read(case.path("unet/diffusion_pytorch_model.safetensors")).unwrap();
    for (new, old) in [("to_q", "query"), ("to_k", "key"), ("to_v", "value"), ("to_out.0", "proj_attn")] {
        weights = weights.into_iter().map(|(name, weight)| (name.replace(new, old), weight)).collect();
    }
    einloom::io::save(case.path("diffusion_pytorch_model.safetensors"), &weights).unwrap();
    fs::rename(case.path("unet/config.json"), case.path("config.json")).unwrap();
    fs::rename(case.path(SCHEDULER), case.path("scheduler_config.json")).unwrap();
    let wish = wish("ddpm", &json!({ "steps": 4 })).sampler(Sampler::Ddim);
    let drawn = Diffuser::load(&case.source()).unwrap().draw(&wish).unwrap();
    assert!(distance(&drawn, &array("ddpm.ddim.drawn")) < 2e-5);
}

#[test]
fn noise_is_added_by_the_schedule_of_the_paper() {
    let (schedule, times) = (NoiseSchedule::default(), Tensor::from([0, 999]));
    let ones = Tensor::ones([2, 1, 1, 1], DType::F32);
    let of_picture = schedule.add_noise(&ones, &ones.zeros_like(), &times).square().flatten(0);
    let of_noise = schedule.add_noise(&ones.zeros_like(), &ones, &times).square().flatten(0);
    assert!(distance(&of_picture, &Tensor::from([0.9999_f32, 4.0358e-5])) < 2e-7);
    assert!(distance(&(of_picture + of_noise), &ones.flatten(0)) < 2e-7);
}

#[test]
fn a_new_u_net_draws_by_its_seed() {
    let diffuser = Diffuser::new(UNet::new(&Key::new(0), [1, 2, 4], &[8], 1).unwrap(), NoiseSchedule::default());
    let [first, again, other] = [1, 1, 2].map(|seed| diffuser.draw(&Wish::new().steps(2).seed(seed)).unwrap());
    assert_eq!(first.shape()[..], [1, 1, 2, 4]);
    assert!(distance(&first, &again) == 0.0 && distance(&first, &other) > 0.1);
    assert_refused(UNet::new(&Key::new(0), [1, 7, 7], &[8, 8], 1), Format, &["multiple of 2"]);
}

/// A pipeline that would fail if its weights were opened.
fn weightless(name: &str) -> Case {
    let case = Case::new(name);
    let parts = fs::read_dir(case.path("")).unwrap().map(|part| part.unwrap().path()).filter(|part| part.is_dir());
    let files = parts.flat_map(|part| fs::read_dir(part).unwrap()).map(|file| file.unwrap().path());
    files.filter(|file| file.extension().unwrap() == "safetensors").for_each(|file| fs::remove_file(file).unwrap());
    case
}

#[test]
fn a_wish_that_cannot_be_met_is_refused_without_the_weights() {
    let text = || Wish::new().prompt("a");
    for (name, wish, cause) in [
        ("ddpm", text(), "reads no text"),
        ("ddpm", Wish::new().steps(0), "from 1 to 50 steps, not 0"),
        ("ddpm", Wish::new().steps(51), "from 1 to 50 steps, not 51"),
        ("ddpm", Wish::new().size(8, 7), "multiple of 2"),
        ("ddpm", Wish::new().count(0), "from 1 to"),
        ("ddpm", Wish::new().count(usize::MAX), "pixels"),
        ("ddpm", Wish::new().frames(5), "still pictures"),
        ("ddpm", Wish::new().noise([Tensor::zeros([3], DType::F32)]), "must be f32(1, 3, 8, 4)"),
        ("sana", Wish::new(), "give it a prompt"),
        ("sana", text().guidance(f64::NAN), "finite"),
        ("sana", text().sampler(Sampler::Ddim), "follows a flow"),
        ("sana", text().size(6, 8), "multiple of 4"),
        ("sana-sprint", text().negative_prompt("b"), "distilled"),
        ("sana-video", text().frames(4), "one more than a multiple of 2"),
    ] {
        assert_refused(Diffuser::check(&weightless(name).source(), &wish), Input, &[cause]);
    }
}

#[test]
fn settings_that_cannot_be_followed_are_refused_without_the_weights() {
    let (unet, transformer, vae) = ("unet/config.json", "transformer/config.json", "vae/config.json");
    for (name, file, key, value, kind) in [
        ("ddpm", "model_index.json", "_class_name", json!("StableDiffusionPipeline"), Unsupported),
        ("ddpm", "model_index.json", "scheduler", json!(["diffusers", "PNDMScheduler"]), Unsupported),
        ("ddpm", SCHEDULER, "thresholding", json!(true), Unsupported),
        ("ddpm", SCHEDULER, "variance_type", json!("learned"), Unsupported),
        ("ddpm", unet, "num_class_embeds", json!(10), Unsupported),
        ("ddpm", unet, "down_block_types", json!(["DownBlock2D", "SkipDownBlock2D"]), Unsupported),
        ("ddpm", unet, "norm_num_groups", json!(3), Format),
        ("sana", transformer, "caption_channels", json!(9), Format),
        ("sana", transformer, "guidance_embeds", json!(true), Format),
        ("sana", vae, "decoder_norm_types", json!("batch_norm"), Unsupported),
        ("sana", "text_encoder/config.json", "model_type", json!("mamba"), Unsupported),
        ("sana-video", vae, "is_residual", json!(true), Unsupported),
    ] {
        assert_refused(Diffuser::load(&weightless(name).with(file, json!({ key: value })).source()), kind, &[key]);
    }
}

#[test]
fn pictures_are_saved_in_rows_and_videos_as_an_animation() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("grid.png");
    let shades = Tensor::from([0.2_f32, 0.4, 1.0]).reshape([3, 1, 1, 1]);
    save_grid(&path, &shades.broadcast_to([3, 3, 1, 2])).unwrap();
    assert_eq!(read_image(&path).unwrap().index(0).to_rows::<u8>().unwrap(), [[51, 51, 102, 102], [255, 255, 0, 0]]);

    save_grid(&path, &shades.reshape([1, 1, 3, 1, 1])).unwrap();
    let mut reader = png::Decoder::new(BufReader::new(File::open(&path).unwrap())).read_info().unwrap();
    for shade in [51, 102, 255] {
        let mut frame = [0];
        reader.next_frame(&mut frame).unwrap();
        assert_eq!(frame, [shade]);
    }
    assert_refused(save_grid(&path, &(&shades * f64::NAN)), Input, &["not finite"]);
    assert_refused(save_grid(&path, &shades.repeat(2, 1)), Input, &["1 or 3 channels"]);
}
