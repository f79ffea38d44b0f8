//! What onelane tells of its runs: spans, history, metrics, logs and the dashboard.

mod afternoon;
mod browser;
mod collector;
mod pretend;

mod dashboard;
mod endings;
mod export;
mod history;
mod logs;
mod metrics;
mod traces;
