//! Tables as Arrow, handed over by its PyCapsule interface.

use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch,
    RecordBatchIterator, UInt64Array,
};
use cmdsim::request::{Cells, Columns};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use rayon::prelude::*;

#[pyclass(frozen, module = "cmdsim._native")]
pub struct Table(RecordBatch);

fn array(cells: &Cells<'_>, rows: usize) -> ArrayRef {
    let rows = 0..rows;
    match cells {
        Cells::Text(cell) => Arc::new(LargeStringArray::from_iter(rows.map(cell))),
        Cells::Integer(cell) => Arc::new(Int64Array::from_iter(rows.map(cell))),
        Cells::Unsigned(cell) => Arc::new(UInt64Array::from_iter(rows.map(cell))),
        // A double holds every whole nanosecond up to the limit of virtual time.
        Cells::Time(cell) => {
            Arc::new(Float64Array::from_iter(rows.map(|row| Some(cell(row)?.as_ns_f64()))))
        }
        Cells::Number(cell) => Arc::new(Float64Array::from_iter(rows.map(cell))),
        Cells::Flag(cell) => Arc::new(BooleanArray::from_iter(rows.map(cell))),
    }
}

impl Table {
    pub fn new(Columns { rows, all }: &Columns<'_>) -> Self {
        // All may have nulls, so that the tables of any two runs have one schema.
        let arrays =
            all.par_iter().with_max_len(1).map(|(name, cells)| (name, array(cells, *rows), true));
        let batch = RecordBatch::try_from_iter_with_nullable(arrays.collect::<Vec<_>>());
        Self(batch.expect("there are columns, of one length"))
    }
}

#[pymethods]
impl Table {
    /// The interface lets it keep its own schema.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let batches = RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(batches)),
            c"arrow_array_stream",
        )
    }
}
