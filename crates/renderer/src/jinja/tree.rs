//! minijinja's syntax tree.

use minijinja::machinery::ast::{CallArg, Expr, Stmt};

use super::environment;
use super::source::Source;

/// Keeps to the limits that make the tree shallow. An error is the fault's offset, where it has one.
pub(crate) fn parse(text: &str) -> Result<Vec<Stmt<'_>>, Option<usize>> {
    let environment = environment::shared();
    Source::check("", "", text, environment).map_err(|error| error.offset())?;
    match minijinja::machinery::parse(text, "", environment.syntax().clone()) {
        Ok(template) => Ok(vec![template]),
        Err(error) => Err(error.range().map(|range| range.start)),
    }
}

pub(crate) fn argument<'a>(arg: &'a CallArg<'a>) -> &'a Expr<'a> {
    match arg {
        CallArg::Pos(expr)
        | CallArg::Kwarg(_, expr)
        | CallArg::PosSplat(expr)
        | CallArg::KwargSplat(expr) => expr,
    }
}

/// The expressions right below this one, from left to right.
pub(crate) fn operands<'a>(expr: &'a Expr<'a>) -> Vec<&'a Expr<'a>> {
    let with = |first: Option<&'a Expr<'a>>, args: &'a [CallArg<'a>]| {
        first.into_iter().chain(args.iter().map(argument)).collect()
    };
    match expr {
        Expr::Var(_) | Expr::Const(_) => Vec::new(),
        Expr::Slice(slice) => {
            let bounds = [&slice.start, &slice.stop, &slice.step]
                .into_iter()
                .flatten();
            [&slice.expr].into_iter().chain(bounds).collect()
        }
        Expr::UnaryOp(operation) => vec![&operation.expr],
        Expr::BinOp(operation) => vec![&operation.left, &operation.right],
        Expr::Compare(chain) => [&chain.expr]
            .into_iter()
            .chain(chain.ops.iter().map(|link| &link.expr))
            .collect(),
        Expr::IfExpr(choice) => [&choice.true_expr, &choice.test_expr]
            .into_iter()
            .chain(&choice.false_expr)
            .collect(),
        Expr::Filter(filter) => with(filter.expr.as_ref(), &filter.args),
        Expr::Test(test) => with(Some(&test.expr), &test.args),
        Expr::Call(call) => with(Some(&call.expr), &call.args),
        Expr::GetAttr(attribute) => vec![&attribute.expr],
        Expr::GetItem(item) => vec![&item.expr, &item.subscript_expr],
        Expr::List(list) => list.items.iter().collect(),
        Expr::Tuple(tuple) => tuple.items.iter().collect(),
        Expr::Map(map) => map.keys.iter().chain(&map.values).collect(),
    }
}

/// The variables that an assignment to `target` changes.
pub(crate) fn targets<'a>(target: &'a Expr<'a>) -> Vec<&'a str> {
    match target {
        Expr::Var(variable) => vec![variable.id],
        _ => operands(target).into_iter().flat_map(targets).collect(),
    }
}
