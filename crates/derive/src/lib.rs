//! `#[derive(Tree)]`.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Member, parse_macro_input, parse_quote};

/// Implements `Tree` for a struct whose fields are trees.
///
/// A field marked `#[tree(state)]` holds tensors that are not trained. One marked `#[tree(static)]` holds no tensors:
/// it is any `Clone + Debug + PartialEq` value, and a jitted function compiles again when it changes.
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Trainable,
    State,
    Static,
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "`Tree` can only be derived for a struct"));
    };
    let generic = input.generics.type_params().next().is_some();
    let (mut visits, mut mutations, mut bounds) = (Vec::new(), Vec::new(), Vec::<syn::WherePredicate>::new());
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let (kind, ty) = (kind(field)?, &field.ty);
        let name = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(position) => position.index.to_string(),
        };
        // The field's span makes a missing implementation an error at the field.
        visits.push(match kind {
            Kind::Trainable => quote_spanned!(ty.span()=> ::einloom::Visitor::field(visitor, #name, &self.#member);),
            Kind::State => quote_spanned!(ty.span()=> ::einloom::Visitor::state(visitor, #name, &self.#member);),
            Kind::Static => quote_spanned!(ty.span()=> ::einloom::Visitor::fixed(visitor, #name, &self.#member);),
        });
        if kind == Kind::Static {
            bounds.push(parse_quote!(#ty: ::einloom::Static));
        } else {
            mutations.push(quote_spanned!(ty.span()=> ::einloom::Tree::for_each_mut(&mut self.#member, visitor);));
            bounds.push(parse_quote!(#ty: ::einloom::Tree));
        }
    }
    if generic {
        bounds.push(parse_quote!(Self: ::core::clone::Clone));
        input.generics.make_where_clause().predicates.extend(bounds);
    }
    let (name, (parameters, arguments, conditions)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::einloom::Tree for #name #arguments #conditions {
            fn visit<'tree>(&'tree self, visitor: &mut ::einloom::Visitor<'_, 'tree>) {
                #(#visits)*
            }

            fn for_each_mut<'tree>(&'tree mut self, visitor: &mut dyn ::core::ops::FnMut(&'tree mut ::einloom::Tensor)) {
                #(#mutations)*
            }
        }
    })
}

fn kind(field: &Field) -> syn::Result<Kind> {
    let mut kind = Kind::Trainable;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tree")) {
        attribute.parse_nested_meta(|word| {
            kind = match kind {
                Kind::Trainable if word.path.is_ident("state") => Kind::State,
                Kind::Trainable if word.path.is_ident("static") => Kind::Static,
                _ => return Err(word.error("a field takes either `#[tree(state)]` or `#[tree(static)]`")),
            };
            Ok(())
        })?;
    }
    Ok(kind)
}
