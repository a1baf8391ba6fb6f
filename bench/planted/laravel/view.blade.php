{{-- The list of books,
     each with its author. --}}
<h1>{{ count($books) }} books</h1>
@foreach ($books as $book)
    {{ $book->title }}
    by {{ $book->author->name }} {{-- planted --}}
@endforeach
