//! A kernel's load, estimated from its operator's shapes, or else from the kind of kernel that its name tells.

use cmdsim_models::spec::Units;
use cmdsim_models::{Grid, Load, Share};
use serde_json::Value;

use super::properties::Peaks;
use super::recording::Nanos;
use crate::program::command::LoadSource;

/// Kernels that use the GPU alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KernelKind {
    Attention,
    /// Of a matrix and a few vectors.
    ThinProduct,
    Product,
    Convolution,
    /// Norms, softmax and reductions.
    Reduction,
    /// Elementwise, in wide loads.
    Streaming,
    Other,
}

impl KernelKind {
    pub fn of(name: &str) -> Self {
        const KINDS: [(&[&str], KernelKind); 6] = [
            (&["flash", "fmha", "sdpa", "attention", "attn"], KernelKind::Attention),
            (&["gemv"], KernelKind::ThinProduct),
            (
                &["fprop", "dgrad", "wgrad", "conv2d", "convolve", "_conv_", "winograd"],
                KernelKind::Convolution,
            ),
            (&["gemm", "nvjet", "cutlass", "cijk_", "matmul", "triton_tem"], KernelKind::Product),
            (
                &["norm", "bn_", "softmax", "reduce_kernel", "triton_red", "triton_per"],
                KernelKind::Reduction,
            ),
            (
                &[
                    "vectorized",
                    "catarray",
                    "multi_tensor",
                    "triton_poi",
                    "nchwtonhwc",
                    "nhwctonchw",
                ],
                KernelKind::Streaming,
            ),
        ];
        let name = name.to_ascii_lowercase();
        // In an nvjet name these sizes mean a tile that is only a few columns wide. In other names `x8_` is a depth.
        if name.starts_with("nvjet") && ["x8_", "x16_64x"].iter().any(|tile| name.contains(tile)) {
            return Self::ThinProduct;
        }
        let found = KINDS.iter().find(|(parts, _)| parts.iter().any(|part| name.contains(part)));
        found.map_or(Self::Other, |&(_, kind)| kind)
    }

    /// Compute and memory: about the medians that Nsight Compute gives for large kernels on an H100.
    fn usual_load(self) -> [f64; 2] {
        match self {
            Self::Attention => [0.5, 0.1],
            Self::ThinProduct => [0.1, 0.85],
            Self::Product => [0.8, 0.25],
            Self::Convolution => [0.55, 0.3],
            Self::Reduction => [0.5, 0.6],
            Self::Streaming => [0.25, 0.85],
            Self::Other => [0.6, 0.3],
        }
    }
}

/// What an operator has to do, going by its inputs.
#[derive(Clone, Copy, Debug)]
pub(super) struct OperatorCost {
    /// For a matrix product.
    operations: Option<f64>,
    bytes: f64,
    /// Of its first input.
    element_bytes: f64,
}

fn element_bytes(name: &str) -> Option<f64> {
    Some(match name {
        "double" | "long int" | "long" => 8.0,
        "float" | "int" => 4.0,
        "c10::Half" | "c10::BFloat16" | "short int" => 2.0,
        "bool" | "unsigned char" | "signed char" => 1.0,
        _ => name.starts_with("c10::Float8").then_some(1.0)?,
    })
}

impl OperatorCost {
    /// From the JSON of `Input Dims` and `Input type`. `None` where those do not tell, as for an operator that
    /// picks a part of its input.
    pub fn of(name: &str, dimensions: &str, types: &str) -> Option<Self> {
        const PICKS: [&str; 6] = ["index", "embedding", "gather", "scatter", "select", "nll_loss"];
        const REDUCES: [&str; 8] =
            ["sum", "mean", "max", "min", "amax", "argmax", "var", "linalg_vector_norm"];
        let name = name
            .strip_prefix("aten::")
            .filter(|name| PICKS.iter().all(|part| !name.contains(part)))?;
        let (dimensions, types): (Vec<Value>, Vec<String>) =
            (serde_json::from_str(dimensions).ok()?, serde_json::from_str(types).ok()?);
        let tensor = |(shape, kind): (&Value, &String)| {
            let shape: Vec<f64> =
                shape.as_array()?.iter().map(Value::as_f64).collect::<Option<_>>()?;
            Some((shape, element_bytes(kind)?))
        };
        let tensors: Vec<_> = dimensions
            .iter()
            .zip(&types)
            .filter_map(tensor)
            .filter(|own| !own.0.is_empty())
            .collect();
        let sizes = tensors.iter().map(|(shape, element)| shape.iter().product::<f64>() * element);
        let (inputs, element_bytes) = (sizes.clone().sum::<f64>(), tensors.first()?.1);
        let (operations, output) = match (name, &tensors[..]) {
            (
                "mm" | "addmm" | "bmm" | "baddbmm" | "_addmm_activation",
                [.., (left, _), (right, _)],
            ) => {
                let (left_size, inner, columns) =
                    (left.iter().product::<f64>(), left.last()?, right.last()?);
                (
                    Some(2.0 * left_size * columns),
                    left_size / inner.max(1.0) * columns * element_bytes,
                )
            }
            // Their first input is only written.
            ("copy_" | "fill_" | "zero_", _) => (None, 0.0),
            _ if REDUCES.contains(&name) => (None, 0.0),
            _ => (None, sizes.fold(0.0, f64::max)),
        };
        Some(Self { operations, bytes: inputs + output, element_bytes })
    }
}

/// All that is known of one kernel.
pub(super) struct KernelFacts<'a> {
    pub name: &'a str,
    pub kind: KernelKind,
    pub time: Nanos,
    pub grid: Option<Grid>,
    pub cost: Option<(OperatorCost, Peaks)>,
}

impl KernelFacts<'_> {
    pub fn load(&self, units: &Units) -> (Load, LoadSource) {
        /// Even a kernel that does next to nothing takes about this long.
        const RAMP_NS: f64 = 4_000.0;
        /// The most of the memory's peak that kernels reach.
        const MOST_MEMORY: f64 = 0.9;
        let time = self.time.max(1) as f64;
        let spread = self
            .grid
            .map_or(1.0, |grid| (f64::from(grid.groups) / f64::from(units.count)).min(1.0));
        let [compute, memory] =
            self.kind.usual_load().map(|load| load * spread * time / (time + RAMP_NS));
        let is_product = matches!(self.kind, KernelKind::Product | KernelKind::ThinProduct);
        let by_shapes = self.cost.and_then(|(cost, peaks)| {
            let memory = (cost.bytes / time / peaks.bytes_per_ns).min(MOST_MEMORY);
            match (cost.operations, self.kind) {
                (Some(operations), _) if is_product => {
                    Some([operations / time / self.peak(cost, peaks), memory])
                }
                (None, KernelKind::Reduction | KernelKind::Streaming | KernelKind::Other) => {
                    Some([compute, memory])
                }
                _ => None,
            }
        });
        let source = if by_shapes.is_some() { LoadSource::Shapes } else { LoadSource::Kind };
        // A hundredth at the least, so that it counts as a load.
        let [compute, memory] = by_shapes.unwrap_or([compute, memory]).map(|load| {
            Share::new((load * 100.0).round().clamp(1.0, 100.0) / 100.0).unwrap_or(Share::NONE)
        });
        (Load::new(compute, memory), source)
    }

    /// The matrix units take single precision only as TF32, at half their pace.
    fn peak(&self, cost: OperatorCost, peaks: Peaks) -> f64 {
        let is_tf32 = ["tf32", "s1688", "nvjet"].iter().any(|part| self.name.contains(part));
        match cost.element_bytes > 2.0 && !is_tf32 {
            true => peaks.single_operations_per_ns,
            false => peaks.half_operations_per_ns * 2.0 / cost.element_bytes,
        }
    }
}

#[test]
fn a_tile_that_is_eight_deep_is_no_thin_product() {
    let names = [
        "sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_stage3",
        "sm80_xmma_fprop_implicit_gemm_tf32f32_tensor16x8x8_g1",
        "nvjet_tst_64x8_64x16_4x1_v_bz_TNT",
        "gemv2T_kernel_val",
    ];
    use KernelKind::{Convolution, Product, ThinProduct};
    assert_eq!(names.map(KernelKind::of), [Product, Convolution, ThinProduct, ThinProduct]);
}
