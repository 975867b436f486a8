/// Scores a fixed list of [documents](crate::Document), such as by their embeddings.
///
/// A closure from a query to the scores is one.
pub trait Ranker: Send + Sync + 'static {
    /// One score for each document, in their order. Higher is better. A document whose score is
    /// missing, or not a positive number, is no match.
    fn scores(&self, query: &str) -> Vec<f32>;
}

impl<F: Fn(&str) -> Vec<f32> + Send + Sync + 'static> Ranker for F {
    fn scores(&self, query: &str) -> Vec<f32> {
        self(query)
    }
}
