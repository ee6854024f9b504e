//! Takes the types out of TypeScript. It does not check them.

use std::path::Path;

use oxc::allocator::Allocator;
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::diagnostics::OxcDiagnostic;
use oxc::parser::Parser;
use oxc::semantic::SemanticBuilder;
use oxc::span::SourceType;
use oxc::transformer::{TransformOptions, Transformer};

use super::Kind;
use crate::model::{Error, Result};

/// Every stage recurses, as deeply as the script nests.
pub(super) const STACK_BYTES: usize = 256 << 20;

/// Returns JavaScript that ends in a source map.
pub(super) fn strip(file_name: &str, text: &str) -> Result<String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let stripping = thread.spawn_scoped(scope, || strip_here(file_name, text));
        let stripping =
            stripping.map_err(|error| Error::Storage(format!("cannot start a thread: {error}")))?;
        stripping.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn strip_here(file_name: &str, text: &str) -> Result<String> {
    let refuse = |errors: &[OxcDiagnostic]| match errors.first() {
        Some(error) => Err(located(error, file_name, text)),
        None => Ok(()),
    };
    let (allocator, path) = (Allocator::default(), Path::new(file_name));
    let is_typed = Kind::of(file_name, &[]) == Some(Kind::TypeScript);
    let language = if is_typed { SourceType::ts() } else { SourceType::unambiguous() };
    let mut parsed = Parser::new(&allocator, text, language).parse();
    refuse(&parsed.diagnostics)?;
    let analysed = SemanticBuilder::new().with_enum_eval(true).build(&parsed.program);
    refuse(&analysed.diagnostics)?;
    let transformed = Transformer::new(&allocator, path, &TransformOptions::default())
        .build_with_scoping(analysed.semantic.into_scoping(), &mut parsed.program);
    refuse(&transformed.diagnostics)?;
    let options = CodegenOptions { source_map_path: Some(path.into()), ..Default::default() };
    let written = Codegen::new().with_options(options).build(&parsed.program);
    let map = written.map.map(|map| map.to_data_url()).unwrap_or_default();
    // This takes the place of imports of types, and would make a module of a KurrentDB script.
    let code = written.code.trim_end_matches("export {};\n");
    Ok(format!("{code}//# sourceMappingURL={map}\n"))
}

/// In the form that the engine gives its own errors.
fn located(error: &OxcDiagnostic, file_name: &str, text: &str) -> Error {
    let offset = error.labels.first().map_or(0, |label| label.offset() as usize);
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
    Error::Input(format!("SyntaxError: {}\n    at {file_name}:{line}:{column}", error.message))
}
